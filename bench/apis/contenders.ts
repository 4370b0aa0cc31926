import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { chosen } from "../rig/arguments.ts";

export type Settings = Record<string, unknown>;

export interface Contender {
  readonly name: string;
  /** The gateway's, if there is one. */
  readonly settings: Settings | undefined;
  /** Whether it may stop the operations that are marked so. */
  readonly strict: boolean;
  /** Whether it first observes the scenario, and then adds what the report suggests. */
  readonly takesAdvice: boolean;
}

const STANDARD: Record<string, Settings | undefined> = {
  // The control: a difference here is the scenario's own.
  direct: undefined,
  transparent: { preset: "transparent" },
  strict: { preset: "strict", preserveHost: true },
  // It observes with the defaults, as a new user would.
  suggested: { preserveHost: true },
};

/** Those that are named and those that have their own settings, or with neither, all standard ones. */
export function contendersFor(names: readonly string[], custom: readonly string[]): Contender[] {
  const standard = names.length === 0 && custom.length > 0 ? [] : chosen(names, Object.keys(STANDARD));
  return [
    ...standard.map((name) => contender(name, STANDARD[name])),
    ...custom.map((source) => contender(source, readSettings(source))),
  ];
}

function contender(name: string, settings: Settings | undefined): Contender {
  const takesAdvice = name === "suggested";
  const strict = settings !== undefined && settings.preset !== "transparent";
  return { name, settings, strict, takesAdvice };
}

function readSettings(source: string): Settings {
  const settings = parse(source.trimStart().startsWith("{") ? source : readFileSync(source, "utf8")) ?? {};
  if (typeof settings !== "object" || Array.isArray(settings)) {
    throw new Error(`--settings takes an object in JSON or YAML, or a file that holds one, not "${source}"`);
  }
  return settings;
}
