import type { AliasRecord, WriteFacts, WriteRecord, WriteStatus } from "./record.ts";
import { apiIdOf } from "./record.ts";

// A write record is stored as a JSON array, because the names of its members would take a quarter of its bytes:
//   [requestId, contentKey, caller, operation, resource, claim, sentAt, rules, {other facts},
//    state, since or leaseUntil, id, response, {other members of its state}]
// Format 1 has the same members in one object. An alias is an object in both formats.

/** The `rules` of a write that the first release stored, which named none. */
export const FIRST_RULES = "first";

/** The beginning that all records of one attempt share. */
export function factsText(facts: WriteFacts): string {
  const { requestId, contentKey, caller, operation, resource, claim, sentAt, rules } = facts;
  const { action, route, clues, form, quoted, localId, holdsSecret, call, resent } = facts;
  const others = {
    minted: facts.minted || undefined,
    variant: facts.variant || undefined,
    action,
    route,
    clues,
    form,
    quoted,
    localId,
    holdsSecret,
    call,
    resent,
    receipt: facts.receipt,
    firstClaim: facts.firstClaim,
    program: facts.program,
    blank: facts.blank,
  };
  return JSON.stringify([
    requestId,
    contentKey,
    caller,
    operation,
    resource,
    claim,
    sentAt,
    rules,
    others,
  ]).slice(0, -1);
}

/** `facts` is what `factsText` gave. */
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
  if (!Array.isArray(stored)) return { rules: FIRST_RULES, variant: stored.headers ?? "", ...stored };
  const [requestId, contentKey, caller, operation, resource, claim, sentAt, rules, facts] = stored;
  const [state, time, id, response, others] = stored.slice(9);
  const record = {
    requestId,
    minted: false,
    contentKey,
    caller,
    operation,
    resource,
    claim,
    sentAt,
    rules,
    variant: "",
    state,
  };
  const status = others
    ? { since: time, id: id ?? undefined, response: response ?? undefined }
    : { leaseUntil: time };
  return Object.assign(record, facts, status, others);
}
