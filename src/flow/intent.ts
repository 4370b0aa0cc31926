import { randomUUID } from "node:crypto";
import type { CallerSettings, Route, SchemeSettings } from "../config/route.ts";
import type { Identity, Rekeyings, Write, WriteDraft } from "../engine/write.ts";
import { locate } from "../engine/write.ts";
import type { Rule } from "../journal/line.ts";
import { maskCredentials } from "../secrets/mask.ts";
import { digest } from "../util/digest.ts";
import type { Content } from "./content.ts";
import { digestOf } from "./probe-params.ts";

/** What a request asks for. */
export interface Operation {
  /** The operation's name in the journal: the HTTP method, the tool, the mutation or the function. */
  readonly name: string;
  /** The options that apply to this request. For a tool call, they include any that are set for that tool. */
  readonly route: Route;
  readonly rule?: Rule;
  /** What the journal shows of the body, as JSON text. */
  readonly arguments?: string;
}

/** A request that has been read, and found to be a write. */
export interface Intent extends Pick<WriteDraft, "action" | "idSpansActions" | "call"> {
  readonly operation: Operation;
  readonly identity: Identity;
  readonly content: Content;
}

/** The facts about a write that depend on how it arrived: over HTTP, as a tool call, or as a function call. */
export interface Arrival
  extends Pick<
    WriteDraft,
    "operation" | "arrivedAt" | "keyScheme" | "quoted" | "repeat" | "saysRetry" | "undo" | "receipt" | "guest"
  > {
  readonly variant?: string;
  /** A prefix, such as `https://api.example.com`, that is put before the resource when the write is displayed. */
  readonly origin?: string;
}

/** Builds the `Write` that the engine judges. */
export function writeOf(intent: Intent, arrival: Arrival, rekeyings?: Rekeyings): Write {
  const { identity, content, call } = intent;
  const { print, requestId, probeParams } = content;
  const { route } = intent.operation;
  const masked = maskCredentials(print.resource, route.secrets);
  const draft = {
    tenant: identity.tenant,
    caller: identity.caller,
    anonymous: identity.anonymous,
    signed: identity.signed,
    named: identity.named,
    operation: arrival.operation,
    action: intent.action,
    idSpansActions: intent.idSpansActions,
    resource: print.resource,
    shownResource: (arrival.origin ?? "") + masked,
    route: route.name,
    contentKey: print.key,
    holdsSecret: content.holdsSecret || masked !== print.resource,
    blank: print.blank,
    form: content.form,
    variant: arrival.variant ?? "",
    requestId: requestId ?? randomUUID(),
    minted: requestId === undefined,
    quoted: arrival.quoted,
    repeat: arrival.repeat,
    call,
    probeHash: probeParams && digestOf(probeParams),
    saysRetry: arrival.saysRetry,
    arrivedAt: arrival.arrivedAt,
    undo: arrival.undo,
    guest: arrival.guest,
    receipt: arrival.receipt,
    policy: route,
    keyScheme: arrival.keyScheme,
  };
  return locate(draft, rekeyings);
}

/**
 * Computes the keys that this request would have under other versions of the settings. With those keys, a retry still
 * finds a write that was stored before the settings changed.
 */
export async function rekeyingsOf(
  own: SchemeSettings,
  // For every other version of the settings, the route that the request would match.
  others: readonly Route[],
  // Builds the request's write with the settings in `route`. Returns undefined if those settings do not treat the
  // request as a write. The caller is identified by the current settings, unless `asFormerIdentity` is true.
  under: (route: Route, asFormerIdentity: boolean) => Promise<Write | undefined>,
): Promise<Rekeyings> {
  const keyedUnder = async (routes: readonly Route[], asFormerIdentity: boolean): Promise<Write[]> =>
    (await Promise.all(routes.map((route) => under(route, asFormerIdentity)))).filter(
      (keyed) => keyed !== undefined,
    );
  return {
    rekeyed: await keyedUnder(
      others.filter(({ keyScheme }) => keyScheme !== own.keyScheme),
      false,
    ),
    formerIdentities: await keyedUnder(
      others.filter(({ callerScheme }) => callerScheme !== own.callerScheme),
      true,
    ),
  };
}

/** Returns a tenant's hash. The route's API is part of it, so that two APIs on one store never share a tenant. */
export function tenantOf(
  parts: readonly string[],
  { api, ownUpstreamId }: CallerSettings,
  last: readonly string[] = [],
): string {
  const all = [...parts];
  // `parts` holds header names and their values. The two labels below contain a space, which a header name cannot, so
  // no caller can imitate them with a header.
  if (api !== undefined) all.push("the api", api);
  if (ownUpstreamId !== undefined) all.push("the upstream", ownUpstreamId);
  all.push(...last);
  return all.length === 0 ? "" : digest(all);
}
