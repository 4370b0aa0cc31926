import type { Change } from "../entry.ts";
import type { Ms } from "../policy.ts";
import { flightLimit, matchesContent } from "../policy.ts";
import type { AliasRecord } from "../record.ts";
import type { Write } from "../write.ts";
import { type Claim, planClaim } from "./claim.ts";
import {
  type Collision,
  decide,
  type OwnAnswer,
  type OwnDecision,
  type RequestProgress,
  type Wait,
} from "./decide.ts";
import type { ClaimTerms } from "./indexes.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

/** One sending of a write. */
export interface Attempt {
  /** The store key of the write's record. */
  readonly key: string;
  /** If the write is being sent again, `requestId` and `minted` have the values from its first attempt. */
  readonly requestId: string;
  readonly minted: boolean;
  /** How many requests the write has had, this one included. It is undefined if the write is not guarded. */
  readonly number: number | undefined;
  readonly resends: StoredWrite | undefined;
  /** Identifies this attempt in the store. It is undefined if the write is sent unguarded, without a claim. */
  readonly claimId: string | undefined;
}

export type Answering = Omit<OwnDecision, "kind"> & { readonly kind: OwnAnswer };

/**
 * A request that matches an earlier write of the same caller, and so gets a replay or a refusal instead of being sent.
 */
export interface Duplicate extends Answering {
  /** How many requests the earlier write has had, this one included. */
  readonly attempt: number;
  readonly now: Ms;
}

/**
 * What to do with a request. If the write is to be sent, the plan has a `claim`, which holds the changes to store
 * first. Otherwise the plan has a `decision`, such as to replay or to wait.
 */
export type Plan = {
  /** The caller's own earlier write that the request matched, if any. */
  readonly met: StoredWrite | undefined;
  /** Maps the request's new id to the matched write. It must be stored before the rest of the plan is carried out. */
  readonly alias: Change | undefined;
} & (
  | { readonly claim: Claim; readonly decision?: undefined }
  | {
      readonly claim?: undefined;
      readonly decision:
        | Answering
        | Wait
        | Collision
        | { readonly kind: "probe" | "confirm"; readonly first: StoredWrite };
    }
);

/** Plans what to do with a request. Returns undefined until the snapshot holds all the entries that the plan needs. */
export function plan(
  write: Write,
  snapshot: Snapshot,
  progress: RequestProgress,
  terms: ClaimTerms,
): Plan | undefined {
  const decision = decide(write, snapshot, progress);
  const own = "first" in decision ? decision : undefined;
  const met = own?.first;
  const alias = own && planAlias(write, snapshot, own, terms.token);
  if (decision.kind !== "forward" && decision.kind !== "resend") return { decision, met, alias };
  if (
    !snapshot.knows([
      write.contentIndex,
      write.variantIndex,
      write.undo?.targetIndex,
      write.idIndex,
      write.alikeIndex,
      write.similarIndex,
    ])
  )
    return undefined;
  return { claim: planClaim(write, snapshot, terms, met), met, alias };
}

/** Whether the write's own record and its index records are enough to tell if the write is a duplicate. */
export function dependsOnOwnKeysOnly({ policy, undo, call, rekeyed, formerIdentities }: Write): boolean {
  return (
    matchesContent(policy) &&
    undo?.targetIndex === undefined &&
    call === undefined &&
    // If the settings have changed, the write's first attempt may be stored under the keys of the former settings.
    rekeyed.length + formerIdentities.length === 0
  );
}

/**
 * Plans an alias for a request that has a new request id but matches an earlier write by content. A retry with the new
 * id then finds the same write.
 */
function planAlias(write: Write, snapshot: Snapshot, own: OwnDecision, revision: string): Change | undefined {
  const { policy } = write;
  const { first } = own;
  if (own.by !== "content" || write.minted || first.key === write.key) return undefined;
  const alias: AliasRecord = { state: "alias", of: first.key, contentKey: first.record.contentKey };
  const unsettledUntil =
    snapshot.now + flightLimit(policy) + Math.max(policy.retention, policy.unknownRetention);
  const expiresAt = first.record.state === "applied" ? first.entry.expiresAt : unsettledUntil;
  const next = { revision, value: JSON.stringify(alias), expiresAt };
  return { key: write.key, expected: snapshot.entry(write.key)?.revision, next };
}
