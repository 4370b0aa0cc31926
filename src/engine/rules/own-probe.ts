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
   * True if the route has `caller: shared`, under which all credentials count as one caller. The gateway then takes the
   * probe and a write to have the same caller, even if their credentials differ. The API still tells the two apart, and
   * may hide what the write created from the probe.
   */
  readonly callersAreShared: boolean;
  /**
   * True if the operator has declared that the probe's credentials can read the records of every caller in the probe's
   * tenant.
   */
  readonly seesAll: boolean;
  readonly asksByRequestId: boolean;
}

/** Which results of the gateway's own probe count as proof for a given write. */
export interface ProbeTrust {
  /**
   * Whether the write counts as applied if the probe finds a record at the API.
   * - `yes`: the probe has the same caller as the write.
   * - `if id is unique`: the callers differ, so the record might come from someone else's write. But the probe searches
   *   by a minted or long request id, so the record is proof if no other stored write has that id.
   * - `no`: the callers differ, and the probe does not search by a minted or long request id.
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
 * Whether a write belongs to this tenant. A stored write does not name its tenant, but the tenant is hashed into its
 * store key. So the key is computed again with this tenant, and compared with the real key.
 * If a credential in the write's URL was masked before it was stored, the keys differ even for the right tenant.
 * Returning false is still correct, because a probe built from the masked URL would ask about the wrong path.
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
 * Whether a probe of the write is scheduled for a time after `from` and no later than `to`. The schedule is fixed, so
 * earlier probes need not be stored. Probes are due:
 * - when the write has been unknown for 1, 2, 4 … 256 seconds, and every 256 seconds after that;
 * - once more when the API can no longer be working on the write. From then on, a probe that finds nothing proves that
 *   the write was not applied.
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
