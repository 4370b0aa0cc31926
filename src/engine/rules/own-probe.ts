import type { ProbeResult } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import { type Owner, UNIQUE_ID_LENGTH, writeKeyOf } from "../write.ts";
import { absenceCountsFrom } from "./probe.ts";
import type { StoredWrite } from "./snapshot.ts";

// The gateway's own probes use credentials from the route's settings, not those of the write's caller. So a probe may
// miss a record that the caller created, or find one that somebody else created.

/** A probe that the gateway sends by itself, with credentials from the route's settings. */
export interface OwnProbe {
  /** The tenant and caller that the gateway would assign to a request with the probe's credentials. */
  readonly identity: Owner;
  /** True if the route has `caller: shared`, under which all credentials count as one caller. */
  readonly callersAreShared: boolean;
  /**
   * True if the operator has declared that the probe's credentials can read the records of every caller in the probe's
   * tenant.
   */
  readonly seesAll: boolean;
  readonly asksByRequestId: boolean;
}

/** Says which results of a probe count as proof of a write's outcome. */
export interface ProbeTrust {
  /**
   * Whether finding a record proves that the write was applied. The value "if id is unique" means yes, unless another
   * stored write has the same request id.
   */
  readonly presence: "yes" | "if id is unique" | "no";
  /** Whether finding no record proves that the write was not applied. */
  readonly absence: boolean;
}

/**
 * Returns whether finding a record, or finding none, would prove this write's outcome. Returns undefined if the probe
 * can prove nothing.
 */
export function trustIn(probe: OwnProbe, write: StoredWrite, policy: Policy): ProbeTrust | undefined {
  if (!isInTenant(probe.identity.tenant, write, policy)) return undefined;
  const { caller, minted, requestId } = write.record;
  const isOwn = caller === probe.identity.caller;
  const hasRareId = probe.asksByRequestId && (minted || requestId.length >= UNIQUE_ID_LENGTH);
  // If the probe uses another caller's credentials, what it finds at the API may have been created by a different
  // write. A find then counts only if the probe searched by a request id that is unlikely to be reused: a minted or
  // long one.
  const presence = isOwn ? "yes" : hasRareId ? "if id is unique" : "no";
  // Under `caller: shared`, different credentials count as one caller. The API may then hide what the write created
  // from the probe's credentials, so finding nothing proves nothing.
  const absence = policy.probe?.absent !== undefined && (probe.seesAll || (isOwn && !probe.callersAreShared));
  return presence === "no" && !absence ? undefined : { presence, absence };
}

/**
 * Whether a write belongs to this tenant. A stored write does not name its tenant, so its store key is computed again
 * with this tenant and compared with the real key.
 */
function isInTenant(tenant: string, { key, record }: StoredWrite, policy: Policy): boolean {
  const form = record.form === undefined ? undefined : { key: record.form, blank: false };
  return [false, true].some(
    // If the write's URL held a credential, the stored URL is masked, so the recomputed key differs from `key`. The
    // write is then not probed. That is intended, because a probe built from the masked URL would ask about the wrong
    // path.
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
 * earlier probes need not be stored.
 */
export function isDue(record: WriteRecord, policy: Policy, from: Ms, to: Ms): boolean {
  // Probes are due once the write has been unknown for 1, 2, 4 … 256 seconds, and every 256 seconds after that.
  const looksBy = (moment: Ms): number => {
    const age = moment - settledAt(record);
    if (age < FIRST_LOOK) return 0;
    return 1 + Math.floor(Math.log2(Math.min(age, LONGEST_GAP) / FIRST_LOOK)) + Math.floor(age / LONGEST_GAP);
  };
  // A probe that does not find the write counts as proof only from `countsFrom` on. So one extra probe is scheduled for
  // that moment.
  const countsFrom = absenceCountsFrom(record, policy);
  return looksBy(from) < looksBy(to) || (from < countsFrom && countsFrom <= to);
}
