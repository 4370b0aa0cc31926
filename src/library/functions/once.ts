import { randomUUID } from "node:crypto";
import { once as emitted } from "node:events";
import { orProblem } from "../../adapter/content.ts";
import type { Dialect } from "../../adapter/explain.ts";
import { explain, explainFailure, SHUTTING_DOWN } from "../../adapter/explain.ts";
import { MAX_OWN_TIMEOUT } from "../../adapter/finding.ts";
import type { Intent, Operation } from "../../adapter/intent.ts";
import type { Line } from "../../adapter/lines.ts";
import {
  entryFor,
  evidenceOf,
  lineOfAttempt,
  lineOfObserved,
  lineOfRefusal,
  lineOfReplay,
  withMet,
} from "../../adapter/lines.ts";
import { textOf } from "../../adapter/payload.ts";
import type { Problem } from "../../adapter/problem.ts";
import { resultOfJson, usualIdIn } from "../../adapter/result.ts";
import { open, standInFor } from "../../adapter/seal.ts";
import type { Services } from "../../adapter/services.ts";
import { WriteSpan } from "../../adapter/span.ts";
import type { Route } from "../../config/routes.ts";
import type { Refused } from "../../engine/admission.ts";
import { unguardedAttempt } from "../../engine/engine.ts";
import type { LiveAttempt } from "../../engine/lease.ts";
import type { ProbeResult, Result } from "../../engine/outcome.ts";
import { HELD_UP, NOT_APPLIED, REFUSED } from "../../engine/outcome.ts";
import { notesAnswers } from "../../engine/rules/answered.ts";
import { discloseAttempt, discloseDuplicate, discloseNothing } from "../../engine/rules/disclose.ts";
import { effectKeyFrom } from "../../engine/rules/effect-key.ts";
import type { Attempt, Duplicate } from "../../engine/rules/plan.ts";
import type { StoredWrite } from "../../engine/rules/snapshot.ts";
import { runInTransaction } from "../../engine/transaction.ts";
import type { Write } from "../../engine/write.ts";
import { JsonDocument } from "../../json/document.ts";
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

/** What a function did. */
type Ran = { readonly value: unknown } | { readonly error: unknown; readonly didNothing: boolean };

/** What that means for its write, and what its caller is to get. */
interface Done {
  readonly result: Result;
  readonly ran: Ran;
}

/** How a call ended, if it gave a value. */
export interface Completed {
  readonly value: unknown;
  /** Present if the function was not called. It has the stored value as JSON text, which is empty for undefined. */
  readonly replay?: { readonly json: string; readonly by: Duplicate["by"] };
}

/** One call of `once`. It puts the function to the engine, and turns the verdict into a value or an error. */
export class Once {
  private readonly startedAt = performance.now();
  private readonly services: Services;
  private readonly writes: FunctionWrites;
  private readonly call: FunctionCall;
  private readonly work: Work<unknown>;
  private readonly route: Route;
  private span: WriteSpan | undefined;

  constructor(services: Services, writes: FunctionWrites, call: FunctionCall, work: Work<unknown>) {
    this.services = services;
    this.writes = writes;
    this.call = call;
    this.work = work;
    this.route = writes.routeOf(call);
  }

  async run(draining: boolean): Promise<Completed> {
    const { call, route } = this;
    // An observer would store a write that may yet be rolled back.
    if (route.mode === "off" || (route.mode === "observe" && call.transaction))
      return resultOf(await this.callWork());
    const intent =
      draining && route.mode === "enforce"
        ? SHUTTING_DOWN
        : orProblem(() => this.writes.intentOf(call, route));
    if ("reason" in intent) return this.unguarded(intent);
    const write = this.writes.writeOf(call, intent);
    this.span = WriteSpan.start(intent.operation, this.startedAt);
    return route.mode === "observe" ? this.observe(intent, write) : await this.enforce(intent, write);
  }

  private async enforce(intent: Intent, write: Write): Promise<Completed> {
    const execute = async (attempt: LiveAttempt): Promise<Done & { attempt: Attempt }> => {
      if (!attempt.maySend()) {
        const error = new WriteRefused(
          explainFailure({ sent: false, cause: HELD_UP }, write),
          attempt.requestId,
        );
        return { result: NOT_APPLIED, ran: { error, didNothing: true }, attempt };
      }
      const { result, ran } = this.judge(await this.callWork(attempt), intent);
      return { result: result.outcome === "not-applied" ? REFUSED : result, ran, attempt };
    };
    const { engine } = this.services;
    const { transaction, check } = this.call;
    const verdict = await (transaction
      ? runInTransaction(this.services.transactionOn(transaction), write, randomUUID(), execute)
      : engine.run(write, execute, check && (() => this.check(intent))));
    if (verdict.kind !== "executed") return this.stop(verdict, intent, write);
    const { ran, attempt } = verdict.value;
    // In a transaction, a call that did not succeed has been rolled back.
    const result =
      transaction && verdict.value.result.outcome !== "applied" ? NOT_APPLIED : verdict.value.result;
    if (result.outcome === "applied") this.noteAnswer(attempt.claim);
    this.journal(
      lineOfAttempt(attempt, result, discloseAttempt(write, attempt, result.outcome)),
      intent.operation,
      write,
    );
    return resultOf(ran);
  }

  private stop(verdict: Refused, intent: Intent, write: Write): Completed {
    const met = "first" in verdict ? verdict : undefined;
    const json = met?.kind === "replay" ? storedJson(met.first, intent) : undefined;
    if (met && json !== undefined) {
      this.noteAnswer(met.first.record.claim);
      this.journal(lineOfReplay(met), intent.operation, write);
      return { value: json === "" ? undefined : JSON.parse(json), replay: { json, by: met.by } };
    }
    const problem = explain(write, verdict, FUNCTIONS);
    const disclosure = met ? discloseDuplicate(write, met) : discloseNothing(write);
    const line = lineOfRefusal(problem, disclosure, met?.first.record.requestId);
    this.journal(withMet(line, verdict), intent.operation, write);
    throw new WriteRefused(problem, disclosure.requestId);
  }

  /** The function runs whatever the engine says, and the journal notes what that would have done. */
  private async observe(intent: Intent, write: Write): Promise<Completed> {
    const { engine } = this.services;
    const running = this.callWork(unguardedAttempt(write)).then((ran) => this.judge(ran, intent));
    const verdict = await engine.run(write, async (attempt) => ({ ...(await running), attempt }));
    const { result, ran } = await running;
    const judged = verdict.kind === "executed" ? verdict.value.attempt : verdict;
    if (result.outcome === "applied" && verdict.kind === "executed")
      this.noteAnswer(verdict.value.attempt.claim);
    const line = lineOfObserved(judged, result, "upstream");
    const answered = { outcome: async () => engine.now() };
    const evidence = await evidenceOf(line, { write }, write.arrivedAt, answered);
    this.journal({ ...line, evidence }, intent.operation, write);
    return resultOf(ran);
  }

  /** Deals with a call that cannot be put to the engine. */
  private async unguarded(problem: Problem): Promise<Completed> {
    const { route } = this;
    const operation = { name: this.call.operation, route };
    const isForwarded = problem.reason === "body_too_large" && route.onOversize === "forward";
    if (route.mode === "enforce" && !isForwarded) {
      this.journal(lineOfRefusal(problem, {}), operation);
      throw new WriteRefused(problem);
    }
    const ran = await this.callWork();
    const mode = route.mode === "enforce" ? "unguarded" : "observe";
    const outcome = "value" in ran ? "applied" : failureOf(ran).outcome;
    this.journal({ verdict: isForwarded ? "forwarded" : problem.reason, outcome, mode }, operation);
    return resultOf(ran);
  }

  private async callWork(attempt?: LiveAttempt): Promise<Ran> {
    const { operation, caller } = this.call;
    const requestId = attempt?.requestId ?? this.call.requestId ?? randomUUID();
    const loss = new AbortController();
    const abort = (): void =>
      loss.abort(new Error("the claim was lost, so another attempt may be under way"));
    if (attempt) attempt.onLimit = attempt.onLoss = abort;
    const frees = watchErrors();
    try {
      // A signal is slow to make, and a transaction must note that its key was used, so both wait until they are read.
      const given = {
        requestId,
        get effectKey() {
          return attempt?.effectKey() ?? effectKeyFrom(JSON.stringify([operation, caller, requestId]));
        },
        get signal() {
          // A process that was frozen has not yet run the timer that would tell it.
          if (attempt?.maySend() === false) abort();
          return loss.signal;
        },
      };
      return { value: await (this.span ? this.span.around(() => this.work(given)) : this.work(given)) };
    } catch (error) {
      return { error, didNothing: frees(error) };
    }
  }

  /** A value passes through JSON the first time too, so that it equals its replays. One that JSON cannot hold is not stored. */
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
    return { result, ran: text === undefined ? ran : { value: json?.value } };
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

  /** A function's caller always gets its value. */
  private noteAnswer(claim: string | undefined): void {
    if (claim !== undefined && !this.call.transaction && notesAnswers(this.route))
      this.services.engine.mark(claim, this.route, "answered");
  }

  private journal(line: Line, operation: Operation, write?: Write): void {
    const { journal } = this.services;
    this.span?.end(line);
    if (!journal.isRead) return;
    const { caller } = write ?? identityOf(this.call, this.route);
    const resource = write?.shownResource ?? targetOf(operation.name);
    const source = {
      startedAt: this.startedAt,
      process: `pid:${process.pid}`,
      caller,
      operation,
      write,
      resource,
    };
    journal.add(entryFor(line, source, journal));
  }
}

function resultOf(ran: Ran): Completed {
  if ("error" in ran) throw ran.error;
  return { value: ran.value };
}

function failureOf({ didNothing }: { didNothing: boolean }): Result {
  return didNothing ? NOT_APPLIED : THREW;
}

/** Whether the value of a `check` says that it found nothing. */
function meansAbsence(value: unknown): boolean {
  if (value instanceof EncodedValue)
    return value.json !== undefined && /^\s*(null|false|\[\s*\])?\s*$/.test(value.json);
  return (
    value === undefined || value === null || value === false || (Array.isArray(value) && value.length === 0)
  );
}

/** Returns a value's JSON text. The text is empty for undefined, and undefined for a value that JSON cannot hold. */
function jsonOf(value: unknown): string | undefined {
  if (value instanceof EncodedValue) return value.json;
  try {
    const text = JSON.stringify(value) ?? "";
    return isPlainJson(value) || !lossIn(value, false) ? text : undefined;
  } catch {
    return undefined;
  }
}

/** Undefined if no value was kept, or this call cannot open it. */
function storedJson(first: StoredWrite, intent: Intent): string | undefined {
  const { record } = first;
  const kept = open(first, intent);
  if (kept) return textOf(kept.body);
  return record.state === "applied" && record.confirmedBy && !record.seal ? standInFor(record) : undefined;
}
