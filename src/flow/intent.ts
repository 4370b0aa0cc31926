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
  /** What the journal calls it: the method, the tool, the mutation or the function. */
  readonly name: string;
  /** The options in force, which may be a tool's own. */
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

/** What only the way in knows of a write. */
export interface Arrival
  extends Pick<
    WriteDraft,
    "operation" | "arrivedAt" | "keyScheme" | "quoted" | "repeat" | "saysRetry" | "undo" | "receipt" | "guest"
  > {
  readonly variant?: string;
  /** It goes before the resource wherever that is shown. */
  readonly origin?: string;
}

/** Makes what the engine judges. */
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
 * A write as gateways with other routes would see it. `under` gives it as this caller's or, for a former self, as that of
 * whom the route takes this caller for. It gives undefined if the request is no write there.
 */
export async function rekeyingsOf(
  own: SchemeSettings,
  others: readonly Route[],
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

/** The tenant that these names and values make, within the route's own API. */
export function tenantOf(
  parts: readonly string[],
  { api, ownUpstreamId }: CallerSettings,
  last: readonly string[] = [],
): string {
  const all = [...parts];
  // No header has these names, so nothing that a caller sends can pass for them.
  if (api !== undefined) all.push("the api", api);
  if (ownUpstreamId !== undefined) all.push("the upstream", ownUpstreamId);
  all.push(...last);
  return all.length === 0 ? "" : digest(all);
}
