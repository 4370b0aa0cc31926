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
  /** The tenant and caller that the probe's own credentials map to. */
  readonly identity: Owner;
  /** True if the route has `caller: shared`, so that an equal identity does not mean equal credentials. */
  readonly callersAreShared: boolean;
  /** True if the operator has declared that the credentials can read every caller's records in their tenant. */
  readonly seesAll: boolean;
  readonly asksByRequestId: boolean;
}

/** Which results of the gateway's own probe count as proof for a given write. */
export interface ProbeTrust {
  /**
   * Whether finding something at the API proves that the write was applied. With `if id is unique`, it does only if no
   * other stored write has the same request id.
   */
  readonly presence: "yes" | "if id is unique" | "no";
  readonly absence: boolean;
}

/** Returns which of the probe's results count for this write, or undefined if none does. */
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
 * Whether a write belongs to this tenant. Its record does not name the tenant, so its key is recomputed and compared.
 * The keys also differ if credentials were masked in the stored resource. That is intended, because the probe would
 * then ask about the wrong path.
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
 * Whether a probe of the write falls due after `from` and by `to`. One is due when the write has been unknown for 1, 2,
 * 4 … seconds, and at the moment from which finding nothing proves that it was not applied. The schedule is fixed, so
 * earlier probes need not be stored.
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
