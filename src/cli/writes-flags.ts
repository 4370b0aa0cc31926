import type { RuledOutcome } from "../admin/contract.ts";
import { exactTime } from "../admin/moments.ts";
import { selection } from "../admin/requests.ts";
import type { QueryParameters } from "./admin-client.ts";
import { parseFlags, UsageError } from "./flags.ts";
import { GATEWAY_FLAGS } from "./reach-gateway.ts";

const OPTIONS = {
  ...GATEWAY_FLAGS,
  outcome: { type: "string" },
  find: { type: "string" },
  limit: { type: "string" },
  json: { type: "boolean" },
  incidents: { type: "boolean" },
  since: { type: "string" },
  until: { type: "string" },
  upstream: { type: "string" },
  route: { type: "string" },
  cause: { type: "string" },
  "except-cause": { type: "string", multiple: true },
  applied: { type: "boolean" },
  id: { type: "string" },
  status: { type: "string" },
  body: { type: "string" },
  correct: { type: "boolean" },
  "not-applied": { type: "boolean" },
  "sent-at": { type: "string" },
  all: { type: "boolean" },
  "seen-at": { type: "string" },
  yes: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;

export const parseWritesFlags = (args: string[]) =>
  parseFlags("writes", { args, options: OPTIONS, allowPositionals: true });

export type Flags = ReturnType<typeof parseWritesFlags>["values"];

export const SELECTING_FLAGS = ["since", "until", "upstream", "route", "cause", "except-cause"] as const;

/**
 * Returns the filters that the flags give. A relative time such as `--since 2h` is turned into an exact time here, so
 * that it means the same moment in every API call that the command makes.
 */
export function selectionIn(flags: Flags): QueryParameters {
  const { since, until, upstream, route, cause, "except-cause": except_cause } = flags;
  const result = selection.safeParse({ since, until, upstream, route, cause, except_cause });
  if (!result.success) {
    const [{ path, message }] = result.error.issues;
    throw new UsageError(`--${String(path[0]).replace("_", "-")}: ${message}`);
  }
  const { data } = result;
  return { ...data, since: isoTime(data.since), until: isoTime(data.until) };
}

export function timeIn(flags: Flags, name: "sent-at" | "seen-at"): string | undefined {
  const result = exactTime.optional().safeParse(flags[name]);
  if (!result.success) throw new UsageError(`--${name}: ${result.error.issues[0].message}`);
  return isoTime(result.data);
}

export function outcomeIn(flags: Flags): RuledOutcome {
  if (flags.applied === flags["not-applied"]) throw new UsageError("use either --applied or --not-applied");
  return flags.applied ? "applied" : "not-applied";
}

function isoTime(moment: number | undefined): string | undefined {
  return moment === undefined ? undefined : new Date(Math.max(moment, 0)).toISOString();
}
