import type { AliasRecord, WriteFacts, WriteRecord, WriteStatus } from "./record.ts";
import { apiIdOf } from "./record.ts";

// A write record is stored as a JSON array, because member names would take a quarter of the bytes. In order, it holds:
// - requestId, contentKey, caller, operation, resource, claimId, sentAt, keyScheme
// - an object with the remaining `WriteFacts`, in which `probeHash` is named `clues`
// - state, since or leaseUntil, id, response
// - an object with the remaining members of the `WriteStatus`

/** The `keyScheme` that is assumed for writes from the first release, which did not store one. */
export const FIRST_SCHEME = "first";

/**
 * Serialises the facts of an attempt as the start of a JSON array, without the closing bracket. The facts never change,
 * so this is done once, and `recordText` appends the current status whenever the record is saved.
 */
export function factsText(facts: WriteFacts): string {
  const { requestId, contentKey, caller, operation, resource, claimId, sentAt, keyScheme } = facts;
  const { action, route, probeHash, form, quoted, localId, holdsSecret, call, resent } = facts;
  const others = {
    minted: facts.minted || undefined,
    variant: facts.variant || undefined,
    action,
    route,
    clues: probeHash,
    form,
    quoted,
    localId,
    holdsSecret,
    call,
    resent,
    receipt: facts.receipt,
    firstClaimId: facts.firstClaimId,
    program: facts.program,
    blank: facts.blank,
  };
  return JSON.stringify([
    requestId,
    contentKey,
    caller,
    operation,
    resource,
    claimId,
    sentAt,
    keyScheme,
    others,
  ]).slice(0, -1);
}

/** Returns the stored text of a write record. `facts` is the result of `factsText`. */
export function recordText(facts: string, status: WriteStatus): string {
  if ("leaseUntil" in status) return `${facts},"${status.state}",${JSON.stringify(status.leaseUntil)}]`;
  if (status.state === "not-applied")
    return `${facts},${JSON.stringify([status.state, status.since, null, null, { provedBy: status.provedBy }]).slice(1)}`;
  const { state, since, response, seal } = status;
  const others =
    status.state === "unknown"
      ? { layer: status.layer, cause: status.cause, error: status.error, definite: status.definite, seal }
      : {
          created: status.created,
          lost: status.lost,
          deferred: status.deferred,
          confirmedBy: status.confirmedBy,
          unknownSince: status.unknownSince,
          seal,
        };
  return `${facts},${JSON.stringify([state, since, apiIdOf(status), response, others]).slice(1)}`;
}

export function parseRecord(text: string): WriteRecord | AliasRecord {
  const stored = JSON.parse(text);
  // An alias record is always stored as an object. So is a write record in store format 1, where some members have
  // other names.
  if (!Array.isArray(stored)) {
    const {
      claim: claimId,
      rules: keyScheme = FIRST_SCHEME,
      clues: probeHash,
      headers: variant = "",
    } = stored;
    return { claimId, keyScheme, probeHash, variant, ...stored };
  }
  const [requestId, contentKey, caller, operation, resource, claimId, sentAt, keyScheme, facts] = stored;
  const [state, time, id, response, others] = stored.slice(9);
  const record = {
    requestId,
    minted: false,
    contentKey,
    caller,
    operation,
    resource,
    claimId,
    sentAt,
    probeHash: facts.clues,
    keyScheme,
    variant: "",
    state,
  };
  const status = others
    ? { since: time, id: id ?? undefined, response: response ?? undefined }
    : { leaseUntil: time };
  return Object.assign(record, facts, status, others);
}
