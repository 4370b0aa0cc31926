import type { Stopped } from "../engine/admission.ts";
import { Delivery, type Recipient } from "../engine/delivery.ts";
import type { Execute, Verdict } from "../engine/engine.ts";
import type { LiveAttempt } from "../engine/lease.ts";
import type { Layer, Outcome, Result } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { Applied } from "../engine/record.ts";
import type { Mark } from "../engine/rules/answered.ts";
import {
  type Disclosure,
  discloseAttempt,
  discloseDuplicate,
  discloseNothing,
} from "../engine/rules/disclose.ts";
import type { Attempt, Duplicate } from "../engine/rules/plan.ts";
import type { Write } from "../engine/write.ts";
import type { Evidence, JournalEntry } from "../journal/line.ts";
import type { Services } from "./dependencies.ts";
import { type Dialect, explain } from "./explain.ts";
import type { Operation } from "./intent.ts";
import type { Problem } from "./problem.ts";
import { type CallersHeaders, WriteSpan } from "./span.ts";
import {
  entryFor,
  evidenceOf,
  type RequestOrigin,
  type Summary,
  summaryOfAttempt,
  summaryOfBug,
  summaryOfObserved,
  summaryOfRefusal,
  summaryOfReplay,
  withMet,
} from "./summary.ts";

/**
 * Runs the write through the engine, which calls `execute` only if the write may be sent. Each way in (such as the
 * proxy or `once`) implements this function itself, so that it can give the engine a probe or a transaction, or do its
 * own bookkeeping.
 */
export type RunEngine = <Value>(execute: Execute<Value>) => Promise<Verdict<Value>>;

/** An attempt that has ended, and whose result is about to be stored. */
export interface Executed {
  readonly result: Result;
  /** Answers the caller. It runs only after the result is stored, because an answered caller may retry at once. */
  finish(): Promise<void> | void;
}

/** What observe mode has seen of the API's answer to a write. */
export interface Observed {
  readonly result: Result;
  readonly marks: readonly Mark[];
  readonly layer: Layer;
  readonly status?: number;
}

/** A request that matches an earlier write of the same caller. */
export interface DuplicateRequest {
  readonly write: Write;
  readonly verdict: Duplicate;
  readonly delivery: Delivery;
}

/** A duplicate request that is to get the earlier write's stored answer. */
export interface Replay extends DuplicateRequest {
  readonly record: Applied;
  /**
   * The earlier write's request id. It is set only if two things hold: the gateway minted the id, and this caller is
   * allowed to see it.
   */
  readonly mintedId: string | undefined;
}

/** What the journal records about an answer that has been sent. Only HTTP has a status. */
export interface Answered {
  readonly status?: number;
}

/**
 * One request, from its arrival to its entry in the journal. Replaying, refusing, observing and journalling happen
 * here, the same for every way in. Each way in extends this class with the methods that send its caller an answer.
 */
export abstract class Flow<Asked extends Operation = Operation> {
  /** When the request arrived, on the store's clock. */
  readonly arrivedAt: Ms;
  readonly delivery: Delivery;
  /** What the request asks for. It is replaced as more of the request is read, such as the tool's name in the body. */
  operation: Asked;
  /** `write` and `span` are set once the request has turned out to be a write. */
  write: Write | undefined;
  span: WriteSpan | undefined;
  private readonly journal: Services["journal"];
  private hasEnded = false;
  /**
   * The request's journal entry, kept only if the caller got a timeout. The journal needs it if the write later ends as
   * unknown.
   */
  private timeoutEntry: JournalEntry | undefined;

  constructor({ engine, journal }: Services, recipient: Recipient, operation: Asked) {
    this.arrivedAt = engine.now();
    this.delivery = new Delivery(engine, recipient);
    this.journal = journal;
    this.operation = operation;
  }

  /** The wording that refusals use to tell this kind of caller how to go on. */
  protected abstract get dialect(): Dialect;

  protected abstract sendRefusal(
    problem: Problem,
    disclosure: Disclosure,
    duplicate?: DuplicateRequest,
  ): Answered;

  /**
   * Sends the earlier write's stored answer. If that is not possible, for example because this request cannot decrypt
   * it, sends nothing and returns undefined. The request is then refused.
   */
  protected abstract sendReplay(replay: Replay, disclosure: Disclosure): Answered | undefined;

  /** Returns who sent the request, when, and to which resource, for its journal entry. */
  protected abstract origin(): RequestOrigin;

  /**
   * In observe mode, a journal entry includes `evidence`: facts by which `writegate report` tells a retry from a
   * repeat. A way in overrides this method to add facts that only it knows, such as a header that announces a retry.
   */
  protected ownEvidence(): Partial<Evidence> {
    return {};
  }

  /** Records that the request is this write, and starts its span. `startedAt` is on the clock of `performance.now`. */
  begin(write: Write, startedAt: Ms, headers?: CallersHeaders): void {
    this.write = write;
    this.span = WriteSpan.start(this.operation, startedAt, headers);
  }

  /**
   * Handles a write under `mode: enforce`. It is sent only if the engine allows it, and is otherwise replayed or
   * refused.
   */
  async enforce(run: RunEngine, send: (attempt: LiveAttempt) => Promise<Executed>): Promise<void> {
    const verdict = await run(send);
    if (verdict.kind !== "executed") return this.record(withMet(this.stop(verdict), verdict));
    if (this.timeoutEntry && verdict.value.result.outcome === "unknown")
      this.journal.noteBecameUnknown(this.timeoutEntry);
    return verdict.value.finish();
  }

  /**
   * Handles a write under `mode: observe`. The write has been sent already, and the journal records what the engine
   * would have done. The store is updated as if the route were enforced, so that after a switch to `mode: enforce` the
   * retries of earlier writes are recognised.
   */
  async observe(run: RunEngine, watch: (judged: Attempt | Stopped) => Promise<Observed>): Promise<void> {
    const note = async (judged: Attempt | Stopped): Promise<{ result: Result; summary: Summary }> => {
      const { result, marks, layer, status } = await watch(judged);
      this.delivery.observes(judged, (this.write as Write).policy, marks);
      return { result, summary: summaryOfObserved(judged, result, layer, status) };
    };
    const verdict = await run(note);
    return this.end((verdict.kind === "executed" ? verdict.value : await note(verdict)).summary);
  }

  /** Refuses a request before it reaches the engine, for example because its body is malformed. */
  refuse(problem: Problem): void {
    this.record(summaryOfRefusal(problem, {}, undefined, this.sendRefusal(problem, {}).status));
  }

  /**
   * Answers the caller of an attempt with the gateway's own error. This is for when the API gave no answer, as after a
   * timeout, or gave one that may not be passed on.
   */
  failAttempt(attempt: Attempt, problem: Problem, outcome: Outcome): void {
    const disclosure = discloseAttempt(this.write as Write, attempt, outcome);
    const { status } = this.sendRefusal(problem, disclosure);
    this.record(summaryOfRefusal(problem, disclosure, attempt.requestId, status));
  }

  /**
   * Passes the API's answer on by calling `send`. Once that answer has reached the caller, the given `marks`, such as
   * `answered`, are stored for the attempt.
   */
  answerAttempt(
    attempt: Attempt,
    { result, marks, status, reason }: Omit<Observed, "layer"> & { readonly reason?: string },
    send: (disclosure: Disclosure) => void,
  ): void {
    const disclosure = discloseAttempt(this.write as Write, attempt, result.outcome);
    this.delivery.answers(attempt.claimId, this.operation.route, marks);
    send(disclosure);
    this.record(summaryOfAttempt(attempt, result, disclosure, status, reason));
  }

  /**
   * Writes the request's journal entry, unless it already has one. In observe mode the entry includes the time at which
   * the answer reached the caller, so this first waits briefly for that to happen.
   */
  async end(summary: Summary): Promise<void> {
    if (summary.mode !== "observe") return this.record(summary);
    const evidence = await evidenceOf(summary, this.write, this.arrivedAt, this.delivery);
    this.record({ ...summary, evidence: { ...evidence, ...this.ownEvidence() } });
  }

  /** Journals a request that failed because the gateway's own code threw an error. */
  endWithBug(): void {
    this.record(summaryOfBug(this.operation, this.write));
  }

  /** Replays or refuses a write that the engine has not let through. */
  private stop(verdict: Stopped): Summary {
    const { delivery } = this;
    const write = this.write as Write;
    const duplicate = "first" in verdict ? { write, verdict, delivery } : undefined;
    const disclosure = duplicate ? discloseDuplicate(write, duplicate.verdict) : discloseNothing(write);
    const record = duplicate?.verdict.first.record;
    if (duplicate?.verdict.kind === "replay" && record?.state === "applied") {
      const mintedId = record.minted ? disclosure.requestId : undefined;
      const sent = this.sendReplay(
        { write, verdict: duplicate.verdict, delivery, record, mintedId },
        disclosure,
      );
      if (sent) {
        delivery.replays(duplicate.verdict, write.policy);
        return summaryOfReplay(duplicate.verdict, sent.status);
      }
    }
    const problem = explain(write, verdict, this.dialect);
    // Anonymous callers are told apart only by their address, so the earlier write may be another person's. In that
    // case (`guest`) the API's id for that write goes to the journal, but not to the caller.
    const told = duplicate?.verdict.withheld === "guest" ? { ...problem, id: undefined } : problem;
    const { status } = this.sendRefusal(told, disclosure, duplicate);
    return summaryOfRefusal(problem, disclosure, record?.requestId, status);
  }

  /**
   * Writes the request's journal entry. Later calls do nothing. So a request that times out is journalled at the
   * timeout, and gets no second entry when its write ends.
   */
  private record(summary: Summary): void {
    const { journal } = this;
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.span?.end(summary);
    if (!journal.isRead) return;
    const entry = entryFor(summary, this.origin(), this.operation, this.write, journal);
    journal.add(entry);
    if (summary.verdict === "upstream_timeout") this.timeoutEntry = entry;
  }
}
