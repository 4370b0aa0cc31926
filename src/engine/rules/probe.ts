import type { Change } from "../entry.ts";
import type { ProbeResult } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import type { WriteEvent } from "../store.ts";
import type { Write } from "../write.ts";
import { sameContent } from "./matches.ts";
import { confirmedAs, freedAs } from "./settle.ts";
import type { StoredWrite } from "./snapshot.ts";

export interface ProbeRun {
  readonly result: ProbeResult;
  /** The write as it was before the probe went out. If it has changed since, the result is stale. */
  readonly about: StoredWrite;
  readonly askedAt: Ms;
}

/**
 * A probe searches the API for values from a write's request, such as an order number. Returns whether the current
 * request can supply those values for the stored write in `record`.
 */
export function canProbe(write: Write, record: WriteRecord): boolean {
  if (write.probeHash === undefined) return false;
  // An empty hash means that the route's probe needs no values from the request.
  if (write.probeHash === "") return true;
  // A request can match a stored write although their bodies differ. The probe would then search for the wrong values,
  // unless the values that it uses (`probeHash`) are equal in both.
  return record.probeHash === undefined ? sameContent(record, write) : record.probeHash === write.probeHash;
}

/**
 * Returns the time from which a probe that finds nothing proves that the write was not applied. Before that time, the
 * API may still be working on the write.
 */
export function absenceCountsFrom(record: WriteRecord, policy: Policy): Ms {
  return settledAt(record) + (policy.probe?.after ?? policy.timeout);
}

/**
 * Plans the swap that stores what a probe or a receipt has proved about an unknown write. `write` is the write as it
 * will be stored: applied or not applied. The swap fails if the write has changed since the probe was sent.
 */
export function planConfirmation(
  { about, result }: ProbeRun,
  policy: Policy,
  now: Ms,
  revision: string,
): { write: StoredWrite; change: Change; event: WriteEvent } {
  const { key, entry, record } = about;
  const write =
    result.saw === "write"
      ? confirmedAs(about, { ...result, confirmedBy: result.by ?? "probe" }, policy, now, revision)
      : freedAs(about, result.saw === "void" ? "void" : "probe", policy, now, revision);
  return {
    write,
    change: { key, expected: entry.revision, next: write.entry },
    event: { kind: "outcome", key, attempt: record },
  };
}
