import type { ProbeResult } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import { type Owner, UNIQUE_ID_LENGTH, writeKeyOf } from "../write.ts";
import { absenceCountsFrom } from "./probe.ts";
import type { StoredWrite } from "./snapshot.ts";

// A probe that the gateway sends by itself uses the route's credentials rather than those of the write's caller, so the
// API may show it different data. It may miss what the caller created, or find what another caller created.

/** A probe that the gateway sends by itself, with credentials from the route's settings. */
export interface OwnProbe {
  /** The tenant and caller that the gateway would assign to a request with the probe's credentials. */
  readonly identity: Owner;
  /**
   * True if the route has `caller: shared`. Different credentials then count as one caller, so the probe may have the
   * same identity as a write and still be unable to see what that write created.
   */
  readonly callersAreShared: boolean;
  /** True if the operator has declared that the credentials can read every caller's records in their tenant. */
  readonly seesAll: boolean;
  readonly asksByRequestId: boolean;
}

/** Which results of the gateway's own probe count as proof for a given write. */
export interface ProbeTrust {
  /**
   * Whether the write counts as applied if the probe finds a record at the API. `if id is unique` is used when the
   * probe and the write have different callers, and the probe searches by a request id that is minted or long. A record
   * that the probe finds is then proof only if no other stored write has the same request id.
   */
  readonly presence: "yes" | "if id is unique" | "no";
  readonly absence: boolean;
}

/**
 * Returns what the probe can prove about this write: that it was applied (`presence`), that it was not (`absence`), or
 * both. Returns undefined if it can prove neither.
 */
export function trustIn(probe: OwnProbe, write: StoredWrite, policy: Policy): ProbeTrust | undefined {
  if (!isInTenant(probe.identity.tenant, write, policy)) return undefined;
  const { caller, minted, requestId } = write.record;
  const isOwn = caller === probe.identity.caller;
  const hasRareId = probe.asksByRequestId && (minted || requestId.length >= UNIQUE_ID_LENGTH);
  const presence = isOwn ? "yes" : hasRareId ? "if id is unique" : "no";
  const absence = policy.probe?.absent !== undefined && (probe.seesAll || (isOwn && !probe.callersAreShared));
  return presence === "no" && !absence ? undefined : { presence, absence };
}

/**
 * Whether a write belongs to this tenant. A stored write does not name its tenant, so its store key is computed again
 * with this tenant and compared with the real key. The keys also differ if a credential in the write's URL was masked
 * before it was stored. Returning false is right in that case too, because a probe built from the masked URL would ask
 * about the wrong path.
 */
function isInTenant(tenant: string, { key, record }: StoredWrite, policy: Policy): boolean {
  const form = record.form === undefined ? undefined : { key: record.form, blank: false };
  return [false, true].some(
    (idSpansActions) => writeKeyOf({ ...record, tenant, form, idSpansActions, policy }) === key,
  );
}

/**
 * Whether the result of a probe sent at `askedAt` proves that the write was not applied, so that a retry may be sent.
 */
export function frees(
  result: ProbeResult,
  askedAt: Ms,
  trust: ProbeTrust,
  record: WriteRecord,
  policy: Policy,
): boolean {
  return result.saw === "absence" && trust.absence && askedAt >= absenceCountsFrom(record, policy);
}

const FIRST_LOOK: Ms = 1000;
const LONGEST_GAP: Ms = 256_000;

/**
 * Whether a probe of the write falls due after `from` and no later than `to`. A probe is due when the write has been
 * unknown for 1, 2, 4 … 256 seconds, and every 256 seconds after that. One more probe is due as soon as an empty result
 * would prove that the write was not applied. The schedule is fixed, so earlier probes need not be stored.
 */
export function isDue(record: WriteRecord, policy: Policy, from: Ms, to: Ms): boolean {
  const looksBy = (moment: Ms): number => {
    const age = moment - settledAt(record);
    if (age < FIRST_LOOK) return 0;
    return 1 + Math.floor(Math.log2(Math.min(age, LONGEST_GAP) / FIRST_LOOK)) + Math.floor(age / LONGEST_GAP);
  };
  const countsFrom = absenceCountsFrom(record, policy);
  return looksBy(from) < looksBy(to) || (from < countsFrom && countsFrom <= to);
}
