import type { Outcome } from "../admin/contract.ts";
import { exactTime } from "../admin/moments.ts";
import { selection } from "../admin/requests.ts";
import type { Parameters } from "./admin-client.ts";
import { parseFlags, UsageError } from "./flags.ts";

const OPTIONS = {
  admin: { type: "string" },
  store: { type: "string" },
  config: { type: "string" },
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

export const SELECTING_FLAGS = ["since", "until", "upstream", "route", "cause"] as const;

/** Its times are exact, so that `2h` means the same moment in each call. */
export function selectionIn({ since, until, upstream, route, cause }: Flags): Parameters {
  const result = selection.safeParse({ since, until, upstream, route, cause });
  if (!result.success) {
    const [{ path, message }] = result.error.issues;
    throw new UsageError(`--${path.join("")}: ${message}`);
  }
  const { data } = result;
  return { ...data, since: isoTime(data.since), until: isoTime(data.until) };
}

export function timeIn(flags: Flags, name: "sent-at" | "seen-at"): string | undefined {
  const result = exactTime.optional().safeParse(flags[name]);
  if (!result.success) throw new UsageError(`--${name}: ${result.error.issues[0].message}`);
  return isoTime(result.data);
}

export function outcomeIn(flags: Flags): Outcome {
  if (flags.applied === flags["not-applied"]) throw new UsageError("use either --applied or --not-applied");
  return flags.applied ? "applied" : "not-applied";
}

function isoTime(moment: number | undefined): string | undefined {
  return moment === undefined ? undefined : new Date(Math.max(moment, 0)).toISOString();
}
