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
  /** True if the route's `caller` rule identified the caller, which then stays the same when its credentials change. */
  readonly named?: boolean;
  /** A secret that the caller sends with each attempt. It can encrypt a stored answer, and is never stored itself. */
  readonly secret?: string;
}

/** What the rules in `rules/tool-calls.ts` need to know about a model's tool call. */
export interface CallTraits {
  readonly facts: Required<CallFacts>;
  /** The key of the call's arguments without their free text. Calls with the same key count as similar. */
  readonly similar: string;
  /**
   * A hash of the caller and the tool's server. The caller's latest calls to that server are stored under this hash.
   */
  readonly agent: string;
  /** False for a tool that is guarded, but whose name says that it only reads. */
  readonly mayWrite: boolean;
}

/** A caller that is known only by its address, which other people may share. */
export interface Guest {
  /** A hash of the client's description of itself, such as its User-Agent. It is undefined if there is none. */
  readonly program: string | undefined;
  readonly isBrowser: boolean;
}

/** A write as a way in (HTTP, MCP or a function) describes it, before `locate` adds its store keys. */
export interface WriteDraft extends Omit<Identity, "secret"> {
  readonly operation: string;
  /** The tool or the mutation, where `operation` alone does not say what is done. */
  readonly action?: string;
  /**
   * True if `action` is left out of the write's store key. GraphQL sets this, because a retry may send the same
   * mutation in another form, and so under another action name.
   */
  readonly idSpansActions?: boolean;
  /** The request's target, normalised as it is for the content key. */
  readonly resource: string;
  /** The resource as it may be stored and logged. */
  readonly shownResource: string;
  readonly route: string | undefined;
  readonly contentKey: string;
  /** True if the body or the target may hold a secret that is short enough to guess from the content key. */
  readonly holdsSecret?: boolean;
  /** True if the body is empty or `{}`. Such a body says too little to count as a duplicate of another caller's. */
  readonly blank: boolean;
  /**
   * For a form, a content key that is computed from its parsed fields, and whether it has no fields. It is set only
   * under `forms: fields`.
   */
  readonly form?: { readonly key: string; readonly blank: boolean };
  /** A hash of what tells writes with equal content apart, such as a version that they expect. It may be empty. */
  readonly variant: string;
  readonly requestId: string;
  /** True if the request had no request id, so that the gateway generated `requestId`. */
  readonly minted: boolean;
  /** True if the request id was sent in quotes. */
  readonly quoted?: boolean;
  /** True if the caller says that a new request id means a new write. If this is undefined, the policy decides. */
  readonly repeat?: boolean;
  readonly call?: CallTraits;
  readonly guest?: Guest;
  /**
   * A hash of the values that the route's probe takes from this request. It is empty if the probe needs none, and
   * undefined if the request cannot be probed.
   */
  readonly probeHash: string | undefined;
  /** True if the request declares that it is a retry. */
  readonly saysRetry?: boolean;
  /** When the request arrived, on the store's clock. It is compared with the time at which an answer went out. */
  readonly arrivedAt: Ms;
  /** Says which writes this one can undo, and which can undo it. It is absent if neither can happen. */
  readonly undo?: UndoRules;
  /** Access to the API's receipts. It is absent on routes without receipts. */
  readonly receipt?: {
    /** The first part of the receipt id for this request's own attempt. */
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
   * The key of a second index record, which lists writes by their form's fields and their `variant`. It is set only if
   * the write has one of those, and its route matches by content.
   */
  readonly variantIndex: string | undefined;
  /** The key of the record that lists the writes with this request id and content, whoever their caller is. */
  readonly idIndex: string;
  /** The keys of the records that list the caller's alike and similar tool calls (see `rules/tool-calls.ts`). */
  readonly alikeIndex: string | undefined;
  readonly similarIndex: string | undefined;
  /**
   * True if the request id is short and a `caller` rule identified the caller. Another such caller may pick the same id
   * by chance, so an equal id and content do not make its request a retry of this write.
   */
  readonly localId: boolean;
  /** The same request, keyed under each other key scheme that gateways have used on this store. */
  readonly rekeyed: readonly Write[];
  /**
   * The same request, with the caller and tenant that other settings would give it. A match under one of these
   * identities can refuse the request, but never earns it a replay, because the write may be somebody else's.
   */
  readonly formerIdentities: readonly Write[];
}

export type Rekeyings = Pick<Write, "rekeyed" | "formerIdentities">;

export const NO_REKEYINGS: Rekeyings = { rekeyed: [], formerIdentities: [] };

/** A request id of at least this length is assumed to be unique: two callers do not pick it by chance. */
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

/** Adds the store keys to a draft. The draft is changed in place, because Node 20 takes microseconds to copy it. */
export function locate(draft: WriteDraft, { rekeyed, formerIdentities } = NO_REKEYINGS): Write {
  const { tenant, caller, requestId, contentKey, form, variant, call, policy } = draft;
  // Callers share one index record for this content only if one caller's write can block another's. Otherwise each has
  // its own, so that requests with a popular body do not all compete for one record.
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
    // The word "gist" is part of stored keys, so it must not change.
    similarIndex:
      call && policy.unknownWindow > 0 ? contentIndexOf(tenant, caller, `gist ${call.similar}`) : undefined,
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

/** Returns the write under this gateway's key scheme, and then under each other scheme that the store has seen. */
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
