import type { ProbeResult } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import { type Owner, UNIQUE_ID_LENGTH, writeKeyOf } from "../write.ts";
import { absenceCountsFrom } from "./probe.ts";
import type { StoredWrite } from "./snapshot.ts";

// A probe that the gateway sends by itself has other credentials than the write's caller, and so sees other
// records. It may miss the caller's record, or find another caller's.

/** A route's probe with credentials of its own. */
export interface OwnProbe {
  /** Whom the gateway would take a caller with those credentials for. */
  readonly identity: Owner;
  /** The route has `caller: shared`, so an equal identity does not mean equal credentials. */
  readonly callersAreShared: boolean;
  /** The operator's word that the credentials can read every caller's records in their tenant. */
  readonly seesAll: boolean;
  readonly asksByRequestId: boolean;
}

/** Which findings say something of a write. */
export interface ProbeTrust {
  /** `if id is unique`: unless the store has another write with the same request id. */
  readonly presence: "yes" | "if id is unique" | "no";
  readonly absence: boolean;
}

/** Undefined if the probe can show nothing of this write. */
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
 * A record does not name its tenant, but its key is a hash of that and of the true resource. So this also
 * fails where the stored resource is masked, and a probe would ask about another path.
 */
function isInTenant(tenant: string, { key, record }: StoredWrite, policy: Policy): boolean {
  const form = record.form === undefined ? undefined : { key: record.form, blank: false };
  return [false, true].some(
    (idSpansActions) => writeKeyOf({ ...record, tenant, form, idSpansActions, policy }) === key,
  );
}

/** Whether an absence that was seen by a probe sent at `askedAt` frees the write. */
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
 * Whether a look at the write falls due after `from` and by `to`: when it has been unknown for 1, 2, 4 …
 * seconds, and when its absence begins to count. So nothing need be stored of earlier looks.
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
