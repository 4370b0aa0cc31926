import type { Route } from "../config/routes.ts";
import type { Mark } from "../core/answered.ts";
import { type Disclosure, discloseAttempt } from "../core/disclose.ts";
import {
  CANCELLED,
  type Failure,
  type Outcome,
  outcomeOfFailure,
  readsBody,
  TIMEOUT,
} from "../core/outcome.ts";
import type { Ms } from "../core/policy.ts";
import type { Result } from "../core/settle.ts";
import type { Write } from "../core/write.ts";
import type { LiveAttempt } from "../gate/gate.ts";
import { JsonDocument } from "../json/document.ts";
import type { Answer } from "../message/answer.ts";
import type { Head, Reply, Response, UpstreamCall } from "../message/channel.ts";
import { offerOnlyKnownCodings } from "../message/codings.ts";
import { lost, timedOut, unreachable } from "../message/explain.ts";
import type { HeaderList } from "../message/header-list.ts";
import { layerOf, type Problem } from "../message/problems.ts";
import { isStream, pump, readAnswer } from "../message/relay.ts";
import { headerForm } from "../message/request-id.ts";
import { setWriteHeaders } from "../message/write-headers.ts";
import { textOf } from "../protocols/body.ts";
import { isEventStream } from "../protocols/events.ts";
import type { AnswerStream, Met } from "../protocols/protocol.ts";
import type { Context, Ending, Executed, Line } from "./context.ts";
import { marksOf, outcomeOfHead, resultOf } from "./result.ts";

/** JSON without a length may be a stream that never ends. It is held this long, to be annotated if it does. */
const WHOLE_ANSWER_WAIT: Ms = 500;

/** Sends one attempt of a write to the API, and its answer to the caller. */
export class Forwarder {
  private readonly context: Context;
  private readonly route: Route;
  private readonly reply: Reply;
  private readonly write: Write;
  private readonly attempt: LiveAttempt;
  private hasTimedOut = false;

  constructor(context: Context, write: Write, attempt: LiveAttempt) {
    this.context = context;
    this.route = context.operation.route;
    this.reply = context.channel.reply;
    this.write = write;
    this.attempt = attempt;
  }

  async send(): Promise<Executed> {
    const { context, attempt } = this;
    const { request, channel, operation } = context;
    const { method, target } = request;
    const stopped = context.parsed?.stopped;
    const call = channel.send({
      method,
      target,
      headers: this.upstreamHeaders(),
      body: context.body?.take(),
      maySend: stopped ? () => !stopped.aborted && attempt.maySend() : attempt.maySend,
    });
    attempt.onLimit(() => call.abort(TIMEOUT));
    this.onStop(call);
    const tellBreaker = context.breaker?.watchWrite(this.route, this.write, call);
    const timer = channel.callerWaits
      ? undefined
      : setTimeout(() => {
          tellBreaker?.({ sent: call.sent, cause: TIMEOUT });
          // The answer is missing, not the work: the write stays in flight, and a late answer settles it.
          this.hasTimedOut = true;
          context.giveUp?.();
          if (call.sent) context.end(this.refuse(timedOut(this.guardedWrite), "unknown").line);
          else call.abort(TIMEOUT);
        }, this.route.timeout);
    const head = await call.head;
    clearTimeout(timer);
    tellBreaker?.(head);

    if ("sent" in head) return this.fail(head);
    const stream = operation.codec.streamOf?.(call, head, channel);
    return await (stream ? this.follow(stream, head) : this.read(call, head));
  }

  /** Under `onCancel: stop`. A server does not answer a call that was cancelled. */
  private onStop(source: Pick<UpstreamCall, "abort">): void {
    const { parsed } = this.context;
    if (!parsed?.stopped) return;
    const stop = (): void => source.abort(CANCELLED);
    if (parsed.stopped.aborted) stop();
    parsed.stopped.addEventListener("abort", stop);
    if (parsed.stopsByHangingUp) this.reply.onClose(() => this.hasTimedOut || stop());
  }

  private fail(failure: Failure): Executed {
    const result = outcomeOfFailure(failure);
    const problem = failure.sent ? lost(failure.cause, this.guardedWrite) : unreachable(failure.cause);
    return { result, finish: () => (this.reply.started ? {} : this.refuse(problem, result.outcome)) };
  }

  private async read(call: UpstreamCall, head: Head): Promise<Executed> {
    const { context, route, reply } = this;
    const late = reply.started;
    const statusDecides = route.protocol === "http";
    const held: Uint8Array[] = [];
    let live = false;
    const goLive = (): void => {
      live = true;
      this.beginStream(head, Buffer.concat(held.splice(0)));
    };
    const isEvents = isEventStream(head);
    if (!late && isStream(head) && (isEvents || !readsBody(route))) goLive();
    const mayNeverEnd =
      !late && !live && statusDecides && call.state === "open" && !head.headers.get("content-length");
    const holding = mayNeverEnd ? setTimeout(goLive, WHOLE_ANSWER_WAIT) : undefined;
    this.attempt.onLimit(() => call.interrupt());
    const answer = await readAnswer(call, head, route, context.channel.memory, {
      onChunk: (chunk) => (live ? reply.write(chunk) : held.push(chunk)),
      isLive: () => live,
    });
    held.length = 0;
    clearTimeout(holding);
    const problem = context.operation.codec.learn && (await context.operation.codec.learn(answer));
    const result = resultOf(answer, this.write, context, late);

    const finish = (): Ending => {
      if (late) return this.logLate(call, head, result);
      if (problem && !live) return this.refuse(problem, result.outcome);
      if (!live && call.state === "broken" && !statusDecides && result.outcome === "unknown")
        return this.refuse(lost("cut short", this.guardedWrite), "unknown");
      const disclosure = this.disclose(result.outcome);
      const line = this.lineOf("forwarded", head, result, disclosure);
      this.noteAnswer(marksOf(result, this.context));
      if (!live && answer.body.whole) {
        const whole = this.annotated(answer, result, disclosure);
        setWriteHeaders(whole.headers, disclosure);
        reply.send(whole);
        return { line };
      }
      if (!live) {
        reply.start(head.status, setWriteHeaders(head.headers, disclosure));
        reply.write(answer.body.bytes);
      }
      return { line, rest: pump(call, reply) };
    };
    return { result, finish };
  }

  /** Passes a stream's events on as they come, and the one that answers the write once that is stored. */
  private async follow(stream: AnswerStream, head: Head): Promise<Executed> {
    const { reply } = this;
    const { operation } = this.context;
    const late = reply.started;
    if (!late) this.begin(head, undefined);
    this.onStop(stream);
    // Past the limit the stream is read on only for a caller who still listens.
    this.attempt.onLimit(() => reply.onClose(() => stream.abort(TIMEOUT)));
    const heard = await stream.answer(late ? undefined : reply);
    const problem =
      "sent" in heard ? lost(heard.cause, this.guardedWrite) : await operation.codec.learn?.(heard);
    const result = resultOf(heard, this.write, this.context, late);

    const finish = (): Ending => {
      if (late) return this.logLate(stream, head, result);
      stream.abort("the answer has come");
      const disclosure = this.disclose(result.outcome);
      const last = problem
        ? operation.codec.refusal(problem, disclosure)
        : this.annotated(heard as Answer, result, disclosure);
      this.noteAnswer(marksOf(result, this.context));
      const listener = stream.reply ?? reply;
      if (listener !== reply) this.context.delivery.watch(listener);
      listener.write(stream.lastEvent(last.body));
      listener.end();
      return { line: this.lineOf(problem?.reason ?? "forwarded", head, result, disclosure) };
    };
    return { result, finish };
  }

  private upstreamHeaders(): HeaderList {
    const { route, write } = this;
    const { requestId, minted } = this.attempt;
    const headers = this.context.channel.upstreamHeaders().set("Write-Request-Id", headerForm(requestId));
    // A compressed stream could not be read event by event.
    if (route.protocol === "mcp") headers.set("Accept-Encoding", "identity");
    else offerOnlyKnownCodings(headers);
    // Go's HTTP client takes Idempotency-Key as leave to resend a POST, so a minted id goes there only
    // where the route gives that leave.
    const brought = !write.minted && write.requestId === requestId;
    // An API may take "abc" and abc for two keys, so a resend spells the id as the first attempt did.
    const first = this.attempt.resends?.record;
    const respelled =
      first?.rules !== undefined && headers.get("idempotency-key") && Boolean(first.quoted) !== write.quoted;
    if (brought ? respelled : !minted || route.onUnknown === "resend") {
      headers.set("Idempotency-Key", headerForm(requestId, first?.quoted));
      if (headers.get("x-idempotency-key")) headers.set("X-Idempotency-Key", headerForm(requestId));
    }
    return headers;
  }

  private beginStream(head: Head, soFar: Uint8Array): void {
    const outcome = outcomeOfHead(head, this.context);
    this.begin(head, outcome);
    if (soFar.length > 0) this.reply.write(soFar);
    if (outcome !== "applied" || !beginsStream(soFar)) return;
    this.noteAnswer(["answered"]);
    this.context.delivery.streamBegan();
  }

  private noteAnswer(marks: readonly Mark[]): void {
    if (marks.length > 0) this.context.delivery.answers(this.attempt.claim, this.route, marks);
  }

  /** Sends the head of an answer that is passed on as it comes. */
  private begin({ status, headers }: Head, outcome: Outcome | undefined): void {
    // Without a length, the caller cannot take the answer for ended before the outcome is stored.
    const open = headers.without((name) => name === "content-length");
    this.reply.start(status, setWriteHeaders(open, this.disclose(outcome)));
    this.reply.flush();
  }

  private annotated(answer: Answer, { outcome }: Result, { requestId }: Disclosure): Response {
    const tellsId = requestId !== undefined && this.attempt.minted && this.route.annotate === "body";
    const { codec } = this.context.operation;
    return answer.rewritten(tellsId ? codec.withMintedId(answer, requestId, outcome) : undefined);
  }

  private logLate(source: Pick<UpstreamCall, "abort">, { status }: Head, result: Result): Ending {
    source.abort("nobody is waiting");
    const id = result.outcome === "applied" && result.id ? `, id ${result.id}` : "";
    this.context.log.info(
      `late answer for request ${this.attempt.requestId}: ${status}, ${result.outcome}${id}`,
    );
    return {};
  }

  private lineOf(verdict: string, { status }: Head, result: Result, disclosure: Disclosure): Line {
    const applied = result.outcome === "applied";
    const layer = result.outcome === "unknown" ? result.layer : "upstream";
    return {
      verdict,
      status,
      requestId: this.attempt.requestId,
      attempt: disclosure.attempt,
      outcome: disclosure.outcome,
      id: applied ? result.id : undefined,
      layer: applied ? undefined : layer,
      mode: disclosure.unguarded ? "unguarded" : undefined,
    };
  }

  private refuse(problem: Problem, outcome: Outcome): { line: Line } {
    return refuse(this.context, problem, this.disclose(outcome), this.attempt.requestId);
  }

  private disclose(outcome: Outcome | undefined): Disclosure {
    return discloseAttempt(this.write, this.attempt, outcome);
  }

  /** Undefined if a retry would meet no record of this attempt. */
  private get guardedWrite(): Write | undefined {
    return this.attempt.claim === undefined ? undefined : this.write;
  }
}

/** Answers with a problem. The journal gets `requestId` even if the caller does not. */
export function refuse(
  context: Context,
  problem: Problem,
  disclosure: Disclosure,
  requestId?: string,
  met?: Met,
): { line: Line } {
  const response = context.operation.codec.refusal(problem, disclosure, met);
  setWriteHeaders(response.headers, disclosure);
  context.channel.reply.send(response);
  const { reason: verdict, id } = problem;
  const { attempt, outcome } = disclosure;
  const mode = disclosure.unguarded ? "unguarded" : undefined;
  return {
    line: {
      verdict,
      status: response.status,
      layer: layerOf(verdict),
      id,
      requestId,
      attempt,
      outcome,
      mode,
    },
  };
}

/** Whether these are whole messages of a stream, or nothing yet, and not the first part of one slow document. */
function beginsStream(bytes: Uint8Array): boolean {
  const [firstLine] = textOf(bytes).trimStart().split("\n", 1);
  return firstLine === "" || new JsonDocument(firstLine).value !== undefined;
}
