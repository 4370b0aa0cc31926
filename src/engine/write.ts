import { digest } from "../util/digest.ts";
import type { ProbeResult } from "./outcome.ts";
import { type Ms, matchesContent, type Policy } from "./policy.ts";
import type { CallFacts } from "./record.ts";
import type { UndoRules } from "./rules/undo.ts";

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
  /** What the caller brings with each attempt, and nobody else knows. It is never stored. */
  readonly secret?: string;
}

/** What the rules in `rules/tool-calls.ts` need to know of a write that a model has made. */
export interface CallTraits {
  readonly facts: Required<CallFacts>;
  /** The key of its arguments without any free text, which similar calls share. */
  readonly similar: string;
  /** A hash of its caller and its server, under which the caller's latest calls are noted. */
  readonly agent: string;
  /** False for a tool that is guarded, but whose name says that it only reads. */
  readonly mayWrite: boolean;
}

/** A caller that is known only by its address, which other people may share. */
export interface Guest {
  /** A hash of what its client says of itself. Undefined if it says nothing. */
  readonly program: string | undefined;
  readonly isBrowser: boolean;
}

/** What an adapter says of a write. */
export interface WriteDraft extends Omit<Identity, "secret"> {
  readonly operation: string;
  /** The tool or the mutation, where `operation` alone does not say what is done. */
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
  readonly form?: { readonly key: string; readonly blank: boolean };
  /** A hash of what tells writes with equal content apart, such as a version that they expect. It may be empty. */
  readonly variant: string;
  readonly requestId: string;
  /** The request brought no id, so the gateway made this one. */
  readonly minted: boolean;
  /** The id came in quotes. */
  readonly quoted?: boolean;
  /** The caller's own word on whether a new request id means a new write. Without it, the policy decides. */
  readonly repeat?: boolean;
  readonly call?: CallTraits;
  readonly guest?: Guest;
  /** A hash of what the route's probe takes from this request: empty if nothing, undefined if it cannot probe. */
  readonly probeHash: string | undefined;
  /** The request calls itself a retry. */
  readonly saysRetry?: boolean;
  /** On the store's clock. It counts only where the route has an `answeredWindow`. */
  readonly arrivedAt: Ms;
  /** It is absent for a write that undoes nothing, and that nothing undoes. */
  readonly undo?: UndoRules;
  /** It is absent where the API writes no receipts. */
  readonly receipt?: {
    /** Begins the id of the receipt for this request's own attempt. */
    readonly prefix: string;
    /** Voids the receipt of an earlier attempt, or finds it. */
    settle(id: string): Promise<ProbeResult>;
  };
  readonly policy: Policy;
  /** Names the settings by which it was keyed. */
  readonly keyScheme: string;
}

/** A request, and where its records lie. */
export interface Write extends WriteDraft {
  readonly idMeansNew: boolean;
  readonly key: string;
  readonly contentIndex: string;
  /** The content record lists other callers' writes too. */
  readonly sharesContent: boolean;
  /** A second content record, for a write that matches by its form's fields or has a variant. */
  readonly variantIndex: string | undefined;
  /** Lists the write with this request id and content, whoever its caller is. */
  readonly idIndex: string;
  /** These two list the caller's tool calls that are alike, and those that are similar. */
  readonly alikeIndex: string | undefined;
  readonly similarIndex: string | undefined;
  /** Its request id is short and its caller is named, so another named caller may pick the same id. */
  readonly localId: boolean;
  /** The same request as gateways with other settings see it. */
  readonly rekeyed: readonly Write[];
  /** The same request under other rules for callers and tenants. It may be refused for their sake, and is told nothing. */
  readonly formerIdentities: readonly Write[];
}

export type Rekeyings = Pick<Write, "rekeyed" | "formerIdentities">;

export const NO_REKEYINGS: Rekeyings = { rekeyed: [], formerIdentities: [] };

/** Two callers do not pick an id of this length by chance. */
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

/** Completes the very object that it is given, because Node 20 takes microseconds to copy one of this size. */
export function locate(draft: WriteDraft, { rekeyed, formerIdentities } = NO_REKEYINGS): Write {
  const { tenant, caller, requestId, contentKey, form, variant, call, policy } = draft;
  // Where callers cannot collide each has its own content record, so a popular body is no hot spot.
  const sharesContent = matchesContent(policy) && mayCollide(draft);
  const scope = sharesContent ? ALL_CALLERS : caller;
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
    // The word in this key is stored data.
    similarIndex:
      call && policy.unknownWindow > 0 ? contentIndexOf(tenant, caller, `gist ${call.similar}`) : undefined,
    localId: draft.named === true && requestId.length < UNIQUE_ID_LENGTH,
    rekeyed,
    formerIdentities,
  });
}

/** Whether its body is empty, `{}`, or a form with nothing but a CSRF token. */
export function isBlank(write: WriteDraft): boolean {
  return (write.form ?? write).blank;
}

export function mayCollide({ policy, blank }: WriteDraft): boolean {
  return policy.others === "collide" && !blank;
}

/** The request as this gateway sees it, and as each other one that has used the store does. */
export function withRekeyed(write: Write): Write[] {
  return [write, ...write.rekeyed];
}

export const ALL_CALLERS = "";

/** `scope` is a caller, or ALL_CALLERS. */
export function contentIndexOf(tenant: string, scope: string, contentKey: string): string {
  return `c:${digest([tenant, scope, contentKey])}`;
}

export function idIndexOf(tenant: string, content: string, requestId: string): string {
  return contentIndexOf(tenant, ALL_CALLERS, `${content}\n${requestId}`);
}
