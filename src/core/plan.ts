import { type Claim, planAlias, planClaim } from "./claim.ts";
import {
  type Collision,
  decide,
  type OwnAnswer,
  type OwnVerdict,
  type Progress,
  type Wait,
} from "./decide.ts";
import type { Change } from "./entry.ts";
import type { ClaimTerms } from "./indexes.ts";
import type { Ms } from "./policy.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import type { Write } from "./write.ts";

export interface Sending {
  readonly kind: "send";
  readonly claim: Claim;
  /** The unknown write that is to be sent again. */
  readonly resends: StoredWrite | undefined;
}

/** One sending of a write. */
export interface Attempt {
  /** On a resend, these two are the first attempt's. */
  readonly requestId: string;
  readonly minted: boolean;
  /** How many requests the write has had, this one included. Undefined if it is not guarded. */
  readonly number: number | undefined;
  readonly resends: StoredWrite | undefined;
  /** Names this attempt in the store. Undefined if the store is down, and the write is sent unguarded. */
  readonly claim: string | undefined;
}

export type Answering = Omit<OwnVerdict, "kind"> & { readonly kind: OwnAnswer };

/** A request that is answered from its caller's own earlier write. */
export interface Duplicate extends Answering {
  /** How many requests that write has had, this one included. */
  readonly attempt: number;
  readonly now: Ms;
}

export type Step =
  | Sending
  | Answering
  | Wait
  | { readonly kind: "probe" | "confirm"; readonly first: StoredWrite }
  | Collision;

/** A decision, with the changes that it takes. */
export interface Plan {
  readonly step: Step;
  /** The caller's own write, if the request met it. */
  readonly met: StoredWrite | undefined;
  /** To be stored before the step is taken. */
  readonly alias: Change | undefined;
}

/** Undefined until the snapshot holds all that the plan depends on. */
export function plan(
  write: Write,
  snapshot: Snapshot,
  progress: Progress,
  terms: ClaimTerms,
): Plan | undefined {
  const decision = decide(write, snapshot, progress);
  const own = "first" in decision ? decision : undefined;
  const met = own?.first;
  const alias = own && planAlias(write, snapshot, own, terms.token);
  if (decision.kind !== "forward" && decision.kind !== "resend") return { step: decision, met, alias };
  if (
    !snapshot.knows([write.contentIndex, write.variantIndex, write.pathIndex, write.idIndex, write.gistIndex])
  )
    return undefined;
  return {
    step: { kind: "send", claim: planClaim(write, snapshot, terms, met), resends: met },
    met,
    alias,
  };
}
