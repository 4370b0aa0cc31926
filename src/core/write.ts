import { decodeSegment, segmentsOf } from "../key/path.ts";
import { sha256Hex } from "../key/sha256.ts";
import { type Ms, matchesContent, type Policy } from "./policy.ts";
import type { Field } from "./recognize.ts";
import { type CallFacts, modifiesPath } from "./records.ts";
import type { Verb } from "./verbs.ts";

/** Who is asking. Both names are hashes, never credentials. */
export interface Owner {
  readonly tenant: string;
  readonly caller: string;
}

export interface Identity extends Owner {
  /** The caller is known only by its address. */
  readonly anonymous: boolean;
  /** The caller is known only by the access key id in a signature that the gateway cannot verify. */
  readonly signed?: boolean;
  /** The route's `caller` rule found its value, so this caller stays the same when its credentials change. */
  readonly named?: boolean;
  /** Whom a gateway of format 1, which knows fewer credentials, takes this caller for. Absent if that is the same. */
  readonly legacy?: Owner;
  /** What the caller brings with each attempt, and nobody else knows. It is never stored. */
  readonly secret?: string;
}

/** A guarded request, with nothing of HTTP left in it. */
export interface WriteRequest extends Omit<Identity, "secret"> {
  readonly operation: string;
  /** The tool or the mutation, where the body and not the URL says what is done. */
  readonly action?: string;
  /** One write may go by several names, so its request id does not belong to `action`. */
  readonly idSpansActions?: boolean;
  /** Normalised, as in the content key. */
  readonly resource: string;
  /** The resource as it may be stored and logged. */
  readonly shownResource: string;
  readonly route: string | undefined;
  readonly contentKey: string;
  /** Its body or its target may hold a secret that is short enough to guess. */
  readonly holdsSecret?: boolean;
  /** An empty body or `{}`, which says too little to collide across callers. */
  readonly blank: boolean;
  /** Under `forms: fields`: the key of a form's fields, and whether it has none. */
  readonly form: { readonly key: string; readonly blank: boolean } | undefined;
  /** A hash of the values of the route's `keyHeaders`. Empty if there are none. */
  readonly headers: string;
  readonly requestId: string;
  /** The id came from a place where an earlier version did not look, and so would have minted one. */
  readonly idIsNewKind: boolean;
  /** The request brought no id, so the gateway made this one. */
  readonly minted: boolean;
  /** The id came in quotes. */
  readonly quoted?: boolean;
  /** The caller's `Write-Repeat`: whether a new request id really means a new write. Default: the route's word. */
  readonly repeat: boolean | undefined;
  /** For a tool call: a hash of its caller and its session. */
  readonly session?: string;
  readonly call?: CallFacts;
  /** For a tool call: the key of its arguments without their free text and their defaults. */
  readonly gist?: string;
  /** A hash of what the route's probe takes from this request: empty if nothing, undefined if it cannot probe. */
  readonly clues: string | undefined;
  /** A header says that this request is a retry. */
  readonly saysRetry: boolean;
  /** On the store's clock. It counts only where the route has an `answeredWindow`. */
  readonly arrivedAt: Ms;
  /** Of a plain POST. */
  readonly verb: Verb | undefined;
  /** The values in the body that may be names. It is asked for only when the request matches an applied write. */
  readonly fields: () => readonly Field[];
  /** Names for the entries of `undoneBy` that this request matches, and for those of its own route. */
  readonly undoes: readonly string[];
  readonly undoneBy: readonly string[];
  readonly policy: Policy;
  /** Names the settings by which it was keyed. */
  readonly rules: string | undefined;
}

/** A request, and where its records lie. */
export interface Write extends WriteRequest {
  readonly idMeansNew: boolean;
  readonly key: string;
  readonly contentIndex: string;
  /** A second content record, where a form's fields or key headers say what matches, and not the content key alone. */
  readonly variantIndex: string | undefined;
  readonly pathIndex: string | undefined;
  /** Lists the write with this request id and content, whoever its caller is. */
  readonly idIndex: string;
  /** Lists the caller's tool calls with this gist. */
  readonly gistIndex: string | undefined;
  /** Its request id is short and its caller is named, so another named caller may pick the same id. */
  readonly localId: boolean;
  /** The same request as a gateway of format 1 sees it, if it takes the caller for another. */
  readonly asLegacy: Write | undefined;
  /** The same request as gateways with other settings see it. */
  readonly counterparts: readonly Write[];
  /** The same request under other rules for callers and tenants. It may be refused for their sake, and is told nothing. */
  readonly formerSelves: readonly Write[];
}

export type OtherViews = Pick<Write, "counterparts" | "formerSelves">;

export const NO_OTHER_VIEWS: OtherViews = { counterparts: [], formerSelves: [] };

/** Two callers do not pick an id of this length by chance. */
export const UNIQUE_ID_LENGTH = 20;

type Named = Owner &
  Pick<
    WriteRequest,
    "operation" | "action" | "idSpansActions" | "resource" | "requestId" | "contentKey" | "form" | "policy"
  >;

export function writeKeyOf(request: Named): string {
  const { tenant, caller, operation, action, resource, requestId, contentKey, policy } = request;
  const owner = [tenant, caller, operation, resource, requestId];
  if (action !== undefined && !request.idSpansActions) owner.push(action);
  if (policy.onMismatch === "new-write") owner.push(request.form?.key ?? contentKey);
  return `w:${digest(owner)}`;
}

/** Completes the very object that it is given, because Node 20 takes microseconds to copy one of this size. */
export function locate(request: WriteRequest, { counterparts, formerSelves } = NO_OTHER_VIEWS): Write {
  const { tenant, caller, operation, resource, requestId, contentKey, policy } = request;
  // Where callers cannot collide each has its own content record, so a popular body is no hot spot.
  const scope = matchesContent(policy) && mayCollide(request) ? ALL_CALLERS : caller;
  const { form, headers, legacy } = request;
  const varies = matchesContent(policy) && (form !== undefined || headers !== "");
  const undoes = modifiesPath(operation) && policy.undoWindow > 0;
  return Object.assign(request, {
    idMeansNew: request.repeat ?? policy.newRequestId === "new-write",
    key: writeKeyOf(request),
    contentIndex: contentIndexOf(tenant, scope, contentKey),
    variantIndex: varies
      ? contentIndexOf(tenant, form?.blank ? caller : scope, `${form?.key ?? contentKey} ${headers}`)
      : undefined,
    pathIndex: undoes ? pathIndexOf(tenant, resource) : undefined,
    idIndex: contentIndexOf(tenant, ALL_CALLERS, `${form?.key ?? contentKey}\n${requestId}`),
    gistIndex:
      request.gist !== undefined && policy.unknownWindow > 0
        ? contentIndexOf(tenant, caller, `gist ${request.gist}`)
        : undefined,
    localId: request.named === true && requestId.length < UNIQUE_ID_LENGTH,
    asLegacy: legacy && locate({ ...request, ...legacy, ...UNKNOWN_TO_LEGACY }),
    counterparts,
    formerSelves,
  });
}

const UNKNOWN_TO_LEGACY = { legacy: undefined, rules: undefined, form: undefined, headers: "" };

export function mayCollide({ policy, blank }: WriteRequest): boolean {
  return policy.others === "collide" && !blank;
}

/** The request as this gateway sees it, and as each other one that has used the store does. */
export function viewsOf(write: Write): Write[] {
  if (write.asLegacy === undefined && write.counterparts.length === 0) return [write];
  const others = write.counterparts.flatMap(viewsOf);
  return write.asLegacy ? [write, write.asLegacy, ...others] : [write, ...others];
}

export const ALL_CALLERS = "";

/** `scope` is a caller, or ALL_CALLERS. */
export function contentIndexOf(tenant: string, scope: string, contentKey: string): string {
  return `c:${digest([tenant, scope, contentKey])}`;
}

/** Spellings that an API is likely to take for one object share a record: `/a@b/` and `/a%40b`. */
export function pathIndexOf(tenant: string, resource: string): string {
  const segments = segmentsOf(resource).filter(Boolean).map(decodeSegment);
  return `p:${digest([tenant, ...segments])}`;
}

/** 128 bits of SHA-256. JSON keeps the parts apart, whatever they hold. */
export function digest(parts: readonly string[]): string {
  return sha256Hex(JSON.stringify(parts)).slice(0, 32);
}
