import { randomUUID } from "node:crypto";
import { once as emitted } from "node:events";
import type { Route } from "../../config/route.ts";
import type { Recipient } from "../../engine/delivery.ts";
import { unguardedAttempt } from "../../engine/engine.ts";
import type { LiveAttempt } from "../../engine/lease.ts";
import type { ProbeResult, Result } from "../../engine/outcome.ts";
import { HELD_UP, NOT_APPLIED, REJECTED } from "../../engine/outcome.ts";
import type { Disclosure } from "../../engine/rules/disclose.ts";
import { effectKeyFrom } from "../../engine/rules/effect-key.ts";
import type { Attempt, Duplicate } from "../../engine/rules/plan.ts";
import type { StoredWrite } from "../../engine/rules/snapshot.ts";
import { runInTransaction } from "../../engine/transaction.ts";
import type { Write } from "../../engine/write.ts";
import { orProblem } from "../../flow/content.ts";
import type { Services } from "../../flow/dependencies.ts";
import type { Dialect } from "../../flow/explain.ts";
import { explainFailure, SHUTTING_DOWN } from "../../flow/explain.ts";
import { MAX_OWN_TIMEOUT } from "../../flow/finding.ts";
import {
  type Answered,
  type Executed,
  Flow,
  type Observed,
  type Replay,
  type RunEngine,
} from "../../flow/flow.ts";
import type { Intent } from "../../flow/intent.ts";
import { textOf } from "../../flow/payload.ts";
import type { Problem } from "../../flow/problem.ts";
import { marksOf, resultOfJson, usualIdIn } from "../../flow/result.ts";
import { open, standInFor } from "../../flow/seal.ts";
import { type RequestOrigin, summaryIfSentAnyway } from "../../flow/summary.ts";
import { JsonDocument } from "../../json/document.ts";
import { contextOf } from "./context.ts";
import { WriteRefused, watchErrors } from "./errors.ts";
import { isPlainJson, lossIn } from "./json-loss.ts";
import { EncodedValue, type FunctionCall, type Work } from "./options.ts";
import { type FunctionWrites, identityOf, targetOf } from "./writes.ts";

const FUNCTIONS: Dialect = {
  newId: "pass a new requestId",
  insist: ", on a route without newRequestId: duplicate",
  settle:
    " Or pass check, a function that looks for the earlier attempt. If your function knows that it did nothing, let it throw NotApplied.",
};
const THREW: Result = { outcome: "unknown", layer: "upstream", cause: "the function threw" };

/** The value that a guarded function returned, or the error that it threw. */
type Ran = { readonly value: unknown } | { readonly error: unknown; readonly didNothing: boolean };

/** A finished attempt: the outcome to store for the write, and the value or error to give to the caller. */
interface Done {
  readonly result: Result;
  readonly ran: Ran;
}

/** The result of a call of `once` that did not throw. */
export interface Completed {
  readonly value: unknown;
  /**
   * Set if the function was not called, and the value is a replay. `json` is the stored value as JSON text, or an empty
   * string if the earlier call returned undefined.
   */
  readonly replay?: { readonly json: string; readonly by: Duplicate["by"] };
}

/**
 * The code that awaits `once`. Unlike an HTTP client it cannot hang up, so a value counts as delivered as soon as
 * `once` returns it.
 */
class WaitingCaller implements Recipient {
  readonly closed = false;
  deliver: () => void = () => undefined;

  onClose(): void {
    // Code that awaits `once` cannot hang up, so there is no such event to listen for.
  }

  onDelivered(listener: () => void): void {
    this.deliver = listener;
  }
}

/** The flow of one call of `once`, which ends in a value or an error. */
export class Once extends Flow {
  private readonly startedAt = performance.now();
  private readonly services: Services;
  private readonly writes: FunctionWrites;
  private readonly call: FunctionCall;
  private readonly work: Work<unknown>;
  private readonly route: Route;
  private readonly caller: WaitingCaller;
  private intent: Intent | undefined;
  private ending: Completed | { readonly error: unknown } | undefined;

  constructor(services: Services, writes: FunctionWrites, call: FunctionCall, work: Work<unknown>) {
    const caller = new WaitingCaller();
    const route = writes.routeOf(call);
    super(services, caller, { name: call.operation, route });
    this.services = services;
    this.writes = writes;
    this.call = call;
    this.work = work;
    this.route = route;
    this.caller = caller;
  }

  async run(draining: boolean): Promise<Completed> {
    await this.serve(draining);
    const ending = this.ending as NonNullable<Once["ending"]>;
    if ("error" in ending) throw ending.error;
    // `deliver` records in the store that the caller has got its answer. A call in a transaction skips `deliver`,
    // because `runInTransaction` records the delivery inside the transaction.
    if (!this.call.transaction) this.caller.deliver();
    return ending;
  }

  protected get dialect(): Dialect {
    return FUNCTIONS;
  }

  protected sendRefusal(problem: Problem, { requestId }: Disclosure): Answered {
    this.ending = { error: new WriteRefused(problem, requestId) };
    return {};
  }

  protected sendReplay({ verdict: { first, by } }: Replay): Answered | undefined {
    const json = storedJson(first, this.intent as Intent);
    if (json === undefined) return undefined;
    this.ending = { value: json === "" ? undefined : JSON.parse(json), replay: { json, by } };
    return {};
  }

  protected origin(): RequestOrigin {
    const { startedAt, write, call, route } = this;
    const { caller } = write ?? identityOf(call, route);
    return {
      startedAt,
      process: `pid:${process.pid}`,
      caller,
      resource: write?.shownResource ?? targetOf(call.operation),
    };
  }

  private async serve(draining: boolean): Promise<void> {
    const { call, route, services } = this;
    const { transaction, check } = call;
    // Under `mode: observe`, a call in a transaction just runs and is not recorded. Observe mode would write the record
    // outside the transaction, so after a rollback the store would wrongly show the write as applied.
    if (route.mode === "off" || (route.mode === "observe" && transaction)) {
      this.ending = await this.callWork();
      return;
    }
    const intent =
      draining && route.mode === "enforce"
        ? SHUTTING_DOWN
        : orProblem(() => this.writes.intentOf(call, route));
    if ("reason" in intent) return this.withoutEngine(intent);
    const write = this.writes.writeOf(call, intent, this.arrivedAt);
    this.intent = intent;
    this.operation = intent.operation;
    this.begin(write, this.startedAt);

    if (route.mode === "observe") {
      const observed = this.runObserved(write, intent);
      return this.observe(
        (execute) => services.engine.run(write, execute),
        () => observed,
      );
    }
    const run: RunEngine = (execute) =>
      transaction
        ? runInTransaction(services.transactionOn(transaction), write, randomUUID(), execute)
        : services.engine.run(write, execute, check && (() => this.check(intent)));
    return await this.enforce(run, (attempt) => this.execute(attempt, intent));
  }

  private async execute(attempt: LiveAttempt, intent: Intent): Promise<Executed> {
    const { result, ran } = attempt.maySend()
      ? this.judge(await this.callWork(attempt), intent)
      : this.heldUp(attempt);
    const finish = (): void => {
      // If a call fails inside a transaction, its work is rolled back. So the call is reported as not applied, even
      // after an error that would normally leave the outcome unknown.
      const final = this.call.transaction && result.outcome !== "applied" ? NOT_APPLIED : result;
      this.answerAttempt(attempt, { result: final, marks: marksOf(final) }, () => {
        this.ending = ran;
      });
    };
    return { result, finish };
  }

  /** Refuses a call whose claim ran out before the function could start, as happens when the process is paused. */
  private heldUp({ requestId }: Attempt): Done {
    const error = new WriteRefused(explainFailure({ sent: false, cause: HELD_UP }, this.write), requestId);
    return { result: NOT_APPLIED, ran: { error, didNothing: true } };
  }

  /** Calls the function under `mode: observe`, where the call does not wait for the engine's verdict. */
  private async runObserved(write: Write, intent: Intent): Promise<Observed> {
    const { result, ran } = this.judge(await this.callWork(unguardedAttempt(write)), intent);
    this.ending = ran;
    this.caller.deliver();
    return {
      // A rejection's details are dropped, so that the engine does not store it. Storing it would only let a retry
      // reuse the effect key, which never happens under `mode: observe`.
      result: result.outcome === "not-applied" ? NOT_APPLIED : result,
      marks: marksOf(result),
      layer: "upstream",
    };
  }

  /**
   * Handles a call that the engine cannot judge, such as one that is too large: it is refused, unless the route's
   * options let it run unguarded.
   */
  private async withoutEngine(problem: Problem): Promise<void> {
    const summary = summaryIfSentAnyway(problem, this.route);
    if (summary === undefined) return this.refuse(problem);
    const ran = await this.callWork();
    this.ending = ran;
    return this.end({ ...summary, outcome: "value" in ran ? "applied" : failureOf(ran).outcome });
  }

  private async callWork(attempt?: LiveAttempt): Promise<Ran> {
    const { operation, caller } = this.call;
    const requestId = attempt?.requestId ?? this.call.requestId ?? randomUUID();
    const loss = new AbortController();
    const abort = (): void =>
      loss.abort(new Error("the claim was lost, so another attempt may be under way"));
    if (attempt) attempt.onLimit = attempt.onClaimEnded = abort;
    const frees = watchErrors();
    try {
      const given = contextOf(requestId, {
        // The effect key is computed only if the function asks for it. Inside a transaction, handing out the key costs
        // an extra store entry, which records that the key was used.
        effectKey() {
          return attempt?.effectKey() ?? effectKeyFrom(JSON.stringify([operation, caller, requestId]));
        },
        // The signal is created only on demand, because creating one is slow.
        signal() {
          // A timer normally aborts the signal when the claim's lease runs out. If the process was paused, that timer
          // may be overdue, so the lease is checked here too.
          if (attempt?.maySend() === false) abort();
          return loss.signal;
        },
      });
      return { value: await (this.span ? this.span.around(() => this.work(given)) : this.work(given)) };
    } catch (error) {
      return { error, didNothing: frees(error) };
    }
  }

  /**
   * Turns a function's return value or error into the write's outcome. If the value cannot be serialized as JSON, the
   * caller still gets it, but it is not stored.
   */
  private judge(ran: Ran, intent: Intent): Done {
    if ("error" in ran) return { result: failureOf(ran), ran };
    const text = jsonOf(ran.value);
    const json = text ? new JsonDocument(text) : undefined;
    const reading = { json, id: usualIdIn(json) };
    const result = resultOfJson(
      reading,
      text === undefined ? undefined : Buffer.from(text),
      intent,
      this.services.log,
      false,
    );
    return {
      result: result.outcome === "not-applied" ? REJECTED : result,
      // Even the first call gets the value as parsed back from JSON, so that it and its replays return equal values.
      ran: text === undefined ? ran : { value: json?.value },
    };
  }

  private async check(intent: Intent): Promise<ProbeResult> {
    const { call, route } = this;
    const limit = AbortSignal.timeout(Math.min(route.timeout, MAX_OWN_TIMEOUT));
    try {
      const value = await Promise.race([
        call.check?.(),
        emitted(limit, "abort").then(() => Promise.reject(limit.reason)),
      ]);
      const result = meansAbsence(value) ? NOT_APPLIED : this.judge({ value }, intent).result;
      if (result.outcome === "applied") return { saw: "write", id: result.id, response: result.response };
      return { saw: result.outcome === "not-applied" ? "absence" : "nothing" };
    } catch (error) {
      const cause = (error as Error | undefined)?.name;
      this.services.log.warnRarely(
        `the check of ${call.operation} showed neither the write nor its absence (${cause})`,
      );
      return { saw: "nothing" };
    }
  }
}

function failureOf({ didNothing }: { didNothing: boolean }): Result {
  return didNothing ? REJECTED : THREW;
}

/** Whether the value of a `check` says that it found nothing. */
function meansAbsence(value: unknown): boolean {
  if (value instanceof EncodedValue)
    return value.json !== undefined && /^\s*(null|false|\[\s*\])?\s*$/.test(value.json);
  return (
    value === undefined || value === null || value === false || (Array.isArray(value) && value.length === 0)
  );
}

/**
 * Returns a value's JSON text. For the value `undefined`, it returns an empty string. If JSON cannot hold the value, it
 * returns undefined.
 */
function jsonOf(value: unknown): string | undefined {
  if (value instanceof EncodedValue) return value.json;
  try {
    const text = JSON.stringify(value) ?? "";
    return isPlainJson(value) || !lossIn(value, false) ? text : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Returns the stored value of an earlier call as JSON text, or undefined if none was kept or this call cannot decrypt
 * it.
 */
function storedJson(first: StoredWrite, intent: Intent): string | undefined {
  const { record } = first;
  const kept = open(first, intent);
  if (kept) return textOf(kept.body);
  return record.state === "applied" && record.confirmedBy && !record.seal ? standInFor(record) : undefined;
}
