import { digest } from "../util/digest.ts";
import type { ProbeResult } from "./outcome.ts";
import { type Ms, matchesContent, type Policy } from "./policy.ts";
import type { CallFacts } from "./record.ts";
import type { UndoRules } from "./rules/undo.ts";

/** The tenant and the caller that a write belongs to. Both names are hashes, never credentials. */
export interface Owner {
  readonly tenant: string;
  readonly caller: string;
}

export interface Identity extends Owner {
  /** True if the caller sent no credentials, and is known only by its address. */
  readonly anonymous: boolean;
  /** True if the caller is known only by the access key id in a signature that the gateway cannot verify. */
  readonly signed?: boolean;
  /**
   * True if the caller was identified by the route's `caller` option instead of by its credentials. Such a caller keeps
   * its identity when its credentials change, as after a token refresh.
   */
  readonly named?: boolean;
  /** A secret that the caller sends with each attempt. It can encrypt a stored answer, and is never stored itself. */
  readonly secret?: string;
}

/** What the rules in `rules/tool-calls.ts` need to know about a model's tool call. */
export interface CallTraits {
  readonly facts: Required<CallFacts>;
  /** A hash of the call's arguments with their free text left out. Calls with the same hash are similar. */
  readonly similar: string;
  /**
   * A hash of the caller and the tool's MCP server. The store remembers each caller's latest calls to each server,
   * under keys that contain this hash.
   */
  readonly agent: string;
  /**
   * False if the tool's name suggests that it only reads, such as `get_user`. Such a call is still guarded against
   * duplicates, but is not recorded as the caller's latest write.
   */
  readonly mayWrite: boolean;
}

/** A caller that is known only by its address, which other people may share. */
export interface Guest {
  /** A hash of the client's description of itself, such as its User-Agent. It is undefined if there is none. */
  readonly program: string | undefined;
  readonly isBrowser: boolean;
}

/**
 * A write as an adapter (for HTTP, MCP or a function) describes it to the engine. A draft has no store keys yet. The
 * function `locate` computes them from the draft.
 */
export interface WriteDraft extends Omit<Identity, "secret"> {
  readonly operation: string;
  /**
   * The name of the MCP tool, the GraphQL mutation or the guarded function. For these writes, `operation` is just a
   * method such as POST, which does not say what is done.
   */
  readonly action?: string;
  /** True if a retry with the same request id should find this write even if the retry has a different `action`. */
  readonly idSpansActions?: boolean;
  /** The request's target, normalised as it is for the content key. */
  readonly resource: string;
  /** `resource` with any credentials masked, so that it is safe to store and to log. */
  readonly shownResource: string;
  readonly route: string | undefined;
  readonly contentKey: string;
  /**
   * True if the body or the target may hold a short secret, such as a PIN. Anybody who sees the content key could find
   * that secret by hashing guesses, so the journal hides the key.
   */
  readonly holdsSecret?: boolean;
  /**
   * True if the body is empty or `{}`. Unrelated callers often send such a body, so it is never enough to make a
   * request a duplicate of another caller's write.
   */
  readonly blank: boolean;
  /**
   * Set if the body is a form and the route has `forms: fields`. `key` is a content key that is computed from the
   * parsed fields instead of the raw bytes. `blank` is true if the form has no fields apart from a CSRF token.
   */
  readonly form?: { readonly key: string; readonly blank: boolean };
  /**
   * A hash of the request's values for the route's `keyHeaders`, such as If-Match. Two requests with equal content are
   * different writes if these headers differ. The hash is empty if the request has none of them.
   */
  readonly variant: string;
  readonly requestId: string;
  /** True if the request had no request id, so that the gateway generated `requestId`. */
  readonly minted: boolean;
  /** True if the request id was sent in quotes, as in `Idempotency-Key: "abc"`. */
  readonly quoted?: boolean;
  /**
   * The caller's own choice of whether equal content under a new request id is a new write (true) or a duplicate
   * (false). If this is undefined, the route's `newRequestId` decides.
   */
  readonly repeat?: boolean;
  readonly call?: CallTraits;
  readonly guest?: Guest;
  /**
   * A hash of the values that a probe takes from this request, such as an order number. The hash is an empty string if
   * the probe needs no values, and undefined if the request cannot be probed.
   */
  readonly probeHash: string | undefined;
  /** True if a header from an SDK or a proxy says that this request is a retry, such as `x-envoy-attempt-count: 2`. */
  readonly saysRetry?: boolean;
  /**
   * When the request arrived, on the store's clock. A request that arrives after an equal write was answered may be a
   * deliberate repeat, but one that arrives before that answer cannot be.
   */
  readonly arrivedAt: Ms;
  /**
   * The rules for how this write undoes others, and how others undo it. Absent if the write can neither undo nor be
   * undone.
   */
  readonly undo?: UndoRules;
  /**
   * Lets the engine check whether an attempt was applied, by looking for the receipt that the API commits. It is absent
   * on routes without receipts.
   */
  readonly receipt?: {
    /** The first part of the receipt id that this request will use if it is sent (see `receiptPrefix`). */
    readonly prefix: string;
    /** Returns the receipt of an earlier attempt or, if there is none, tries to void that attempt. */
    settle(id: string): Promise<ProbeResult>;
  };
  readonly policy: Policy;
  /** Identifies the settings under which the write's keys were computed. */
  readonly keyScheme: string;
}

/** A write, with the store keys of its own record and of the index records that list it. */
export interface Write extends WriteDraft {
  readonly idMeansNew: boolean;
  readonly key: string;
  readonly contentIndex: string;
  /** True if the record at `contentIndex` lists other callers' writes too. */
  readonly sharesContent: boolean;
  /**
   * The key of a second content record, for a write that has a form body or a `keyHeaders` header such as If-Match.
   * That record lists writes with the same form fields and header values. Undefined if the route does not match by
   * content.
   */
  readonly variantIndex: string | undefined;
  /** The key of the record that lists the writes with this request id and content, whoever their caller is. */
  readonly idIndex: string;
  /** The keys of the records that list the caller's alike and similar tool calls (see `rules/tool-calls.ts`). */
  readonly alikeIndex: string | undefined;
  readonly similarIndex: string | undefined;
  /**
   * True if the request id is short, like "order-1", and the route's `caller` option identified the caller. If two
   * callers' writes both have this flag, an equal id is taken for a coincidence.
   */
  readonly localId: boolean;
  /** The same request, keyed under each other key scheme that gateways have used on this store. */
  readonly rekeyed: readonly Write[];
  /**
   * One copy of this request for each former identity of its caller. Several callers may have shared a former identity.
   * So a stored write that is found only through a copy can cause a refusal, but never a replay.
   */
  readonly formerIdentities: readonly Write[];
}

export type Rekeyings = Pick<Write, "rekeyed" | "formerIdentities">;

export const NO_REKEYINGS: Rekeyings = { rekeyed: [], formerIdentities: [] };

/**
 * A request id of at least this length is assumed to be unique, which means that two callers will not pick it by
 * chance.
 */
export const UNIQUE_ID_LENGTH = 20;

type Named = Owner &
  Pick<
    WriteDraft,
    "operation" | "action" | "idSpansActions" | "resource" | "requestId" | "contentKey" | "form" | "policy"
  >;

export function writeKeyOf(request: Named): string {
  const { tenant, caller, operation, action, resource, requestId, contentKey, policy } = request;
  const owner = [tenant, caller, operation, resource, requestId];
  if (action !== undefined && !request.idSpansActions) owner.push(action);
  if (policy.onMismatch === "new-write") owner.push(request.form?.key ?? contentKey);
  return `w:${digest(owner)}`;
}

/**
 * Adds the store keys to a draft. It changes the draft in place, because on Node 20 a copy would add microseconds to
 * every request.
 */
export function locate(draft: WriteDraft, { rekeyed, formerIdentities } = NO_REKEYINGS): Write {
  const { tenant, caller, requestId, contentKey, form, variant, call, policy } = draft;
  // If one caller's write can block another caller's equal write, all callers share one index record for this content,
  // so that they see each other's writes. Otherwise each caller has its own record, so that requests with a popular
  // body do not all compete for one.
  const sharesContent = matchesContent(policy) && mayCollide(draft);
  const scope = sharesContent ? ALL_CALLERS : caller;
  // In two cases, the content key alone does not tell whether writes are equal. The write then gets a second content
  // record, `variantIndex`:
  // - Writes with the same content key may differ in a header such as If-Match.
  // - Forms with the same fields may be encoded differently, and so have different content keys.
  const varies = matchesContent(policy) && (form !== undefined || variant !== "");
  const content = form?.key ?? contentKey;
  return Object.assign(draft, {
    idMeansNew: draft.repeat ?? policy.newRequestId === "new-write",
    key: writeKeyOf(draft),
    contentIndex: contentIndexOf(tenant, scope, contentKey),
    sharesContent,
    variantIndex: varies
      ? contentIndexOf(tenant, form?.blank ? caller : scope, `${content} ${variant}`)
      : undefined,
    idIndex: idIndexOf(tenant, content, requestId),
    alikeIndex: call && matchesContent(policy) ? `c:${call.facts.alike}` : undefined,
    // The word "gist" is part of stored keys, so it must not change.
    similarIndex:
      call && policy.unknownWindow > 0 ? contentIndexOf(tenant, caller, `gist ${call.similar}`) : undefined,
    // Two callers may pick the same short id, such as "1", so the id counts only for its own caller. This requires the
    // route's `caller` option (`named`). Without that option, a retry with refreshed credentials looks like a second
    // caller.
    localId: draft.named === true && requestId.length < UNIQUE_ID_LENGTH,
    rekeyed,
    formerIdentities,
  });
}

/** Whether the write's body is empty, `{}`, or a form with nothing but a CSRF token. */
export function isBlank(write: WriteDraft): boolean {
  return (write.form ?? write).blank;
}

export function mayCollide({ policy, blank }: WriteDraft): boolean {
  return policy.others === "collide" && !blank;
}

/**
 * Returns one copy of the write for each key scheme that the store has seen. The copy for this gateway's scheme comes
 * first.
 */
export function withRekeyed(write: Write): Write[] {
  return [write, ...write.rekeyed];
}

export const ALL_CALLERS = "";

/** Returns the key of the record that lists the writes with this content. `scope` is a caller, or ALL_CALLERS. */
export function contentIndexOf(tenant: string, scope: string, contentKey: string): string {
  return `c:${digest([tenant, scope, contentKey])}`;
}

export function idIndexOf(tenant: string, content: string, requestId: string): string {
  return contentIndexOf(tenant, ALL_CALLERS, `${content}\n${requestId}`);
}
