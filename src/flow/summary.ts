import type { Stopped } from "../engine/admission.ts";
import type { Delivery } from "../engine/delivery.ts";
import type { Layer, Outcome, Result } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { WriteFacts } from "../engine/record.ts";
import { apiIdOf } from "../engine/record.ts";
import type { Disclosure } from "../engine/rules/disclose.ts";
import type { Attempt, Duplicate } from "../engine/rules/plan.ts";
import type { Write } from "../engine/write.ts";
import type { Journal } from "../journal/journal.ts";
import type { Evidence, JournalEntry, Rule } from "../journal/line.ts";
import { timeNow } from "../journal/line.ts";
import type { Operation } from "./intent.ts";
import type { Problem } from "./problem.ts";
import { layerOf } from "./problem.ts";

// Builds the journal's entry for a request. Each request gets exactly one.

/** What the journal says of how a request ended. */
export interface Summary {
  readonly verdict: string;
  /** The HTTP status of the answer. It is absent for other ways in. */
  readonly status?: number;
  /**
   * `requestId` and `content` identify the write that the journal line is about. That may be an earlier write which the
   * request matched. If they are absent, the line shows the request's own id and content key.
   */
  readonly requestId?: string;
  readonly content?: Pick<WriteFacts, "contentKey" | "holdsSecret">;
  readonly attempt?: number;
  readonly id?: string;
  readonly outcome?: Outcome;
  readonly layer?: Layer;
  readonly mode?: "observe" | "unguarded";
  readonly firstId?: string;
  readonly met?: string;
  readonly rule?: Rule;
  readonly evidence?: Evidence;
}

/** Who sent a request, when, and to which resource, as the journal records it. */
export interface RequestOrigin {
  /** When the request began, on the clock of `performance.now`. */
  readonly startedAt: Ms;
  readonly process: string;
  readonly caller: string;
  /** The request's target, with its credentials masked. */
  readonly resource: string;
  readonly traceparent?: string;
  readonly xRequestId?: string;
}

/**
 * In observe mode, a journal entry records when the answer reached the caller. The gateway waits at most this long for
 * the delivery, and then writes the entry without that time.
 */
const DELIVERY_WAIT: Ms = 1000;

export function entryFor(
  summary: Summary,
  origin: RequestOrigin,
  operation: Operation,
  write: Write | undefined,
  { gateway, pseudonyms }: Journal,
): JournalEntry {
  const { route } = operation;
  const content = summary.content ?? write;
  return {
    time: timeNow(),
    request_id: summary.requestId ?? write?.requestId ?? null,
    minted: write?.minted ?? false,
    attempt: summary.attempt ?? 1,
    process: origin.process,
    id: summary.id,
    content_key: content ? pseudonyms.contentKey(content) : null,
    caller: pseudonyms.caller(origin.caller),
    gateway,
    operation: operation.name,
    protocol: route.protocol === "http" ? undefined : route.protocol,
    resource: origin.resource,
    route: route.name ?? null,
    verdict: summary.verdict,
    outcome: summary.outcome ?? null,
    status: summary.status ?? null,
    layer: summary.layer ?? null,
    ms: Math.round((performance.now() - origin.startedAt) * 10) / 10,
    mode: summary.mode,
    traceparent: origin.traceparent,
    x_request_id: origin.xRequestId,
    met: summary.met,
    rule: summary.rule ?? operation.rule,
    first_id: summary.firstId,
    evidence: summary.evidence,
    arguments: operation.arguments,
  };
}

/** Returns the summary of an attempt that the API has answered. */
export function summaryOfAttempt(
  { requestId }: Attempt,
  result: Result,
  disclosure: Disclosure,
  status?: number,
  verdict = "forwarded",
): Summary {
  const applied = result.outcome === "applied";
  const layer = result.outcome === "unknown" ? result.layer : "upstream";
  return {
    verdict,
    status,
    requestId,
    attempt: disclosure.attempt,
    outcome: disclosure.outcome,
    id: applied ? result.id : undefined,
    layer: applied ? undefined : layer,
    mode: disclosure.unguarded ? "unguarded" : undefined,
  };
}

/** Returns the summary of a refusal. `requestId` is journalled even if the refusal withholds it from the caller. */
export function summaryOfRefusal(
  { reason, id }: Problem,
  { attempt, outcome, unguarded }: Disclosure,
  requestId?: string,
  status?: number,
): Summary {
  const mode = unguarded ? "unguarded" : undefined;
  return { verdict: reason, status, layer: layerOf(reason), id, requestId, attempt, outcome, mode };
}

/**
 * If a request was refused because it matched an earlier write, adds that write's request id to the summary as `met`.
 * The id may belong to another caller. That leaks nothing, because a summary is never sent to the caller.
 */
export function withMet(summary: Summary, verdict: Stopped): Summary {
  if (summary.verdict === "replayed") return summary;
  if ("first" in verdict) return { ...summary, met: verdict.first.record.requestId };
  return verdict.kind === "third_party_collision" ? { ...summary, met: verdict.met } : summary;
}

export function summaryOfReplay({ first: { record }, attempt }: Duplicate, status?: number): Summary {
  return {
    verdict: "replayed",
    status,
    outcome: "applied",
    requestId: record.requestId,
    attempt,
    id: apiIdOf(record),
  };
}

/**
 * Returns the summary of a write in observe mode, where every write is sent. `judged` is what the engine would have
 * done under `mode: enforce`: either the attempt that it would have allowed, or its reason to stop the request.
 */
export function summaryOfObserved(
  judged: Attempt | Stopped,
  result: Result,
  layer: Layer,
  status?: number,
): Summary {
  const facts = result.outcome === "applied" ? { id: result.id } : { layer };
  const summary = { mode: "observe", status, outcome: result.outcome, ...facts } as const;
  if (!("kind" in judged)) {
    const { claimId, number: attempt, requestId } = judged;
    return claimId
      ? { ...summary, verdict: "forwarded", attempt, requestId }
      : { ...summary, verdict: "store_unavailable" };
  }
  if (!("first" in judged)) return withMet({ ...summary, verdict: judged.kind }, judged);
  const {
    kind,
    attempt,
    first: { record },
  } = judged;
  return {
    ...summary,
    verdict: kind === "replay" ? "replayed" : kind,
    attempt,
    requestId: record.requestId,
    firstId: apiIdOf(record),
    met: kind === "replay" ? undefined : record.requestId,
  };
}

/**
 * Returns the summary of a request that is forwarded despite this problem, as under `mode: observe` or
 * `onOversize: forward`. Returns undefined if the request must be refused.
 */
export function summaryIfSentAnyway(
  { reason }: Problem,
  { mode, onOversize }: Operation["route"],
): Summary | undefined {
  const isForwarded = reason === "body_too_large" && onOversize === "forward";
  if (mode === "enforce" && !isForwarded) return undefined;
  return { verdict: isForwarded ? "forwarded" : reason, mode: mode === "enforce" ? "unguarded" : "observe" };
}

/**
 * Returns the summary of a request that hit an internal error. If the request was already known to be a write, or its
 * route is in observe mode, it may have been sent before the error. Its outcome is then given as unknown.
 */
export function summaryOfBug(operation: Operation, write: Write | undefined): Summary {
  const mode = operation.route.mode === "observe" ? "observe" : undefined;
  return {
    verdict: "internal_error",
    layer: "gateway",
    outcome: write || mode ? "unknown" : undefined,
    mode,
  };
}

/** Returns what `writegate report` needs to tell a retry from a repeat. It is collected only in observe mode. */
export async function evidenceOf(
  { requestId }: Summary,
  write: Write | undefined,
  arrivedAt: Ms,
  delivery: Delivery,
): Promise<Evidence> {
  const answeredAt = write && (await delivery.outcome(DELIVERY_WAIT));
  const broughtId = write?.minted === false;
  return {
    arrived_at: rounded(arrivedAt),
    answered_at: answeredAt && rounded(answeredAt),
    new_request_id: (broughtId && requestId !== undefined && requestId !== write.requestId) || undefined,
    guest: (write?.anonymous && (write.form ?? write).blank) || undefined,
    anonymous: write?.anonymous || undefined,
  };
}

function rounded(ms: Ms): number {
  return Math.round(ms * 1000) / 1000;
}
