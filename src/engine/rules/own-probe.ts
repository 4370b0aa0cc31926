import type { ProbeResult } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import { type Owner, UNIQUE_ID_LENGTH, writeKeyOf } from "../write.ts";
import { absenceCountsFrom } from "./probe.ts";
import type { StoredWrite } from "./snapshot.ts";

// The gateway's own probes use credentials from the route's settings, not the credentials of the write's caller. So the
// API may show the probe other data than it shows that caller. The probe may miss a record that the caller created, or
// find one that somebody else created.

/** A probe that the gateway sends by itself, with credentials from the route's settings. */
export interface OwnProbe {
  /** The tenant and caller that the gateway would assign to a request with the probe's credentials. */
  readonly identity: Owner;
  /**
   * True if the route has `caller: shared`, under which all credentials count as one caller. The probe and a write then
   * seem to have the same caller, even if their credentials differ. But the API still tells the credentials apart, so
   * the probe may be unable to see the record that the write created.
   */
  readonly callersAreShared: boolean;
  /**
   * True if the operator has declared that the probe's credentials can read the records of every caller in the probe's
   * tenant.
   */
  readonly seesAll: boolean;
  readonly asksByRequestId: boolean;
}

/**
 * A probe with the route's credentials may see other data than the write's caller would. This says whether finding a
 * record proves that the write was applied (`presence`), and whether finding none proves that it was not applied
 * (`absence`).
 */
export interface ProbeTrust {
  /**
   * Whether a record that the probe finds at the API proves that the write was applied. The probe has its own
   * credentials, which may belong to a different caller than the write does.
   * - `yes`: the probe and the write belong to the same caller.
   * - `if id is unique`: the callers differ, so the record might come from someone else's write. But the probe searches
   *   by a request id that is minted or long. The record is proof if no other stored write has that id.
   * - `no`: the callers differ, and the probe does not search by a minted or long request id.
   */
  readonly presence: "yes" | "if id is unique" | "no";
  readonly absence: boolean;
}

/**
 * Returns which of the probe's results would count as proof for this write. `presence` says whether finding a record
 * proves that the write was applied. `absence` says whether finding none proves that it was not. Returns undefined if
 * neither result would be proof.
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
 * If the write's URL held a credential, the stored URL is masked, and the keys differ even for the right tenant. The
 * write is then not probed. That is as it should be, because a probe built from the masked URL would ask about the
 * wrong path.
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
 * earlier probes need not be stored. Probes are due once the write has been unknown for:
 * - 1, 2, 4 … 256 seconds, and every 256 seconds after that.
 * - The time in the setting `probe.after`, or else in `timeout`. By then the API should have stopped working on the
 *   write, so a probe that finds nothing can prove that the write was not applied.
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
