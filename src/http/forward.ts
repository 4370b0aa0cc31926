import type { Route } from "../config/route.ts";
import type { LiveAttempt } from "../engine/lease.ts";
import type { Failure, Outcome, Result } from "../engine/outcome.ts";
import { CANCELLED, NOT_APPLIED, outcomeOfFailure, REJECTED, TIMEOUT, VOIDED } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { Proof } from "../engine/receipts/receipts.ts";
import type { Receipt } from "../engine/receipts/table.ts";
import { FIRST_SCHEME } from "../engine/record-text.ts";
import type { Mark } from "../engine/rules/answered.ts";
import { type Disclosure, discloseAttempt } from "../engine/rules/disclose.ts";
import type { Write } from "../engine/write.ts";
import { explainFailure, timedOut, unavailable, upstreamLost, voided } from "../flow/explain.ts";
import type { Executed } from "../flow/flow.ts";
import type { Intent } from "../flow/intent.ts";
import { textOf } from "../flow/payload.ts";
import type { Problem } from "../flow/problem.ts";
import { marksOf } from "../flow/result.ts";
import { JsonDocument } from "../json/document.ts";
import type { Head, Reply, Response, UpstreamCall } from "./channel.ts";
import type { Exchange } from "./exchange.ts";
import type { Answer } from "./message/answer.ts";
import { offerOnlyKnownCodings } from "./message/codings.ts";
import { isEventStream } from "./message/events.ts";
import type { HeaderList } from "./message/header-list.ts";
import { headerForm } from "./message/request-id.ts";
import { setWriteHeaders } from "./message/write-headers.ts";
import { readsBody } from "./outcome.ts";
import type { AnswerStream } from "./protocol.ts";
import { answerOf, appliedBy } from "./receipts/answer.ts";
import { isStream, pump, readAnswer } from "./relay.ts";
import { outcomeByStatus, outcomeOfHead, resultOf } from "./result.ts";
import { keepAnswer } from "./stored-answer.ts";

/**
 * How long a JSON answer without a Content-Length is buffered. If it ends in that time, the request id can be added to
 * its body. Otherwise it may be an endless stream, and is passed on as it comes.
 */
const WHOLE_ANSWER_WAIT: Ms = 500;

/** Sends one attempt of a write to the API, unless the breaker is open, and passes the answer on to the caller. */
export function forward(exchange: Exchange, write: Write, attempt: LiveAttempt): Promise<Executed> {
  // The breaker is checked after the claim, so that a duplicate still gets its replay or refusal while the API is down.
  // The `not-applied` result releases the claim.
  const wait = exchange.breaker?.admit(exchange.operation.route, write);
  if (wait) {
    const finish = (): void => exchange.failAttempt(attempt, unavailable(wait), "not-applied");
    return Promise.resolve({ result: NOT_APPLIED, finish });
  }
  const executed = new Forwarder(exchange, write, attempt).send();
  return exchange.receipts?.hold(executed) ?? executed;
}

class Forwarder {
  private readonly exchange: Exchange;
  private readonly route: Route;
  private readonly reply: Reply;
  private readonly write: Write;
  private readonly attempt: LiveAttempt;
  private hasTimedOut = false;
  /** What the table of receipts has proved: this attempt's receipt if it committed, or "voided" if it never can. */
  private proof: Receipt | "voided" | undefined;

  constructor(exchange: Exchange, write: Write, attempt: LiveAttempt) {
    this.exchange = exchange;
    this.route = exchange.operation.route;
    this.reply = exchange.channel.reply;
    this.write = write;
    this.attempt = attempt;
  }

  async send(): Promise<Executed> {
    const { exchange, attempt } = this;
    const { request, channel, operation } = exchange;
    const { method, target } = request;
    const stopped = exchange.parsed?.conduct?.stopped;
    const send = (): UpstreamCall =>
      channel.send({
        method,
        target,
        headers: this.upstreamHeaders(),
        body: exchange.body?.take(),
        maySend: () => !stopped?.aborted && attempt.maySend(),
      });
    const call = exchange.span ? exchange.span.around(send) : send();
    const abortCall = (): void => call.abort(TIMEOUT);
    attempt.onLimit = abortCall;
    this.onStop(call);
    const tellBreaker = exchange.breaker?.watchWrite(this.route, this.write, call);
    let isWaiting = true;
    const timer = setTimeout(async () => {
      tellBreaker?.({ sent: call.sent, cause: TIMEOUT });
      if (call.sent && attempt.receipt !== undefined) {
        await this.settleFailure();
        if (!isWaiting) return;
        if (this.proof) return call.abort(TIMEOUT);
      }
      // The API may still be working. The caller gets a 504, but the write stays in flight so that a late answer can
      // settle it.
      this.hasTimedOut = true;
      exchange.delivery.giveUp?.();
      if (call.sent) this.refuse(timedOut(this.guardedWrite), "unknown");
      else call.abort(TIMEOUT);
    }, this.route.timeout);
    const head = await call.head;
    isWaiting = false;
    clearTimeout(timer);
    tellBreaker?.(head);

    if ("sent" in head) return await this.fail(head, call);
    const stream = operation.codec.streamOf?.(call, head, channel);
    return await (stream ? this.follow(stream, head) : this.read(call, head));
  }

  /**
   * Under `onCancel: stop`, aborts the request to the API when the caller cancels the write. An MCP server does not
   * answer a cancelled call, so the gateway would otherwise wait in vain.
   */
  private onStop(source: Pick<UpstreamCall, "abort">): void {
    const { stopped, stopsByHangingUp } = this.exchange.parsed?.conduct ?? {};
    if (!stopped) return;
    const stop = (): void => source.abort(CANCELLED);
    if (stopped.aborted) stop();
    stopped.addEventListener("abort", stop);
    if (stopsByHangingUp) this.reply.onClose(() => this.hasTimedOut || stop());
  }

  /** Asks the table of receipts about an attempt that has failed. Returns undefined if the route has no receipts. */
  private async settleFailure(): Promise<Proof | undefined> {
    const { receipt } = this.attempt;
    if (this.proof || receipt === undefined) return this.proof;
    const proof = await this.exchange.receipts?.settleFailure(receipt);
    if (proof !== "no-proof" && proof !== "undecided") this.proof = proof;
    return proof;
  }

  /**
   * Checks `said`, the outcome that the API's answer suggests, against the attempt's receipt. A success needs no check.
   * After any other answer the receipt is looked up. If it exists, the write was applied despite the error, and the
   * receipt is returned in place of a result.
   */
  private async checkedByReceipt(said: Result, status: number): Promise<Result | Receipt> {
    const { receipt } = this.attempt;
    const { receipts } = this.exchange;
    if (receipt === undefined || receipts === undefined)
      return said.outcome === "not-applied" ? REJECTED : said;
    if (said.outcome === "applied") {
      receipts.expect(receipt);
      return said;
    }
    const isRejection = said.outcome === "not-applied";
    const proof = await (isRejection ? receipts.settleRejection(receipt) : this.settleFailure());
    if (typeof proof === "object") return proof;
    if (proof === "voided") return isRejection ? REJECTED : VOIDED;
    const cause = `status ${status}, and its receipt ${proof === "no-proof" ? "proves nothing" : "could not be read"}`;
    return isRejection ? { outcome: "unknown", layer: "upstream", cause } : said;
  }

  /**
   * Finishes an attempt whose receipt proves that it was committed. The caller gets the receipt's answer, whatever the
   * API sent.
   */
  private found(receipt: Receipt, source: Pick<UpstreamCall, "abort">): Executed {
    const { exchange, reply } = this;
    source.abort("its receipt was found");
    const answer = answerOf(receipt, this.route);
    const kept = appliedBy(answer, this.write, (whole) =>
      keepAnswer(whole, exchange.parsed as Intent, exchange.log),
    );
    const result = { outcome: "applied", ...kept, lost: reply.started || exchange.delivery.isLost } as const;
    const finish = (): void => {
      const marks = reply.started ? [] : marksOf(result);
      exchange.answerAttempt(this.attempt, { result, marks, status: answer.status }, (disclosure) => {
        if (!reply.started) exchange.send(this.annotated(answer, result, disclosure), disclosure);
        else if (!this.hasTimedOut) reply.cut();
      });
    };
    return { result, finish };
  }

  private async fail(failure: Failure, call: UpstreamCall): Promise<Executed> {
    const proof = failure.sent ? await this.settleFailure() : undefined;
    if (typeof proof === "object") return this.found(proof, call);
    const result = proof === "voided" ? VOIDED : outcomeOfFailure(failure);
    const problem =
      proof === "voided"
        ? voided(failure.cause)
        : explainFailure(failure, this.guardedWrite, proof === "undecided");
    return { result, finish: () => (this.reply.started ? undefined : this.refuse(problem, result.outcome)) };
  }

  private async read(call: UpstreamCall, head: Head): Promise<Executed> {
    const { exchange, route, reply } = this;
    const late = reply.started;
    const statusDecides = route.protocol === "http";
    const held: Uint8Array[] = [];
    let live = false;
    const goLive = (): void => {
      live = true;
      this.beginStream(head, Buffer.concat(held.splice(0)));
    };
    const isEvents = isEventStream(head);
    const mayBeReplaced = this.attempt.receipt !== undefined && outcomeByStatus(head, exchange) !== "applied";
    if (!late && !mayBeReplaced && isStream(head) && (isEvents || !readsBody(route))) goLive();
    const mayNeverEnd =
      !late && !live && statusDecides && call.state === "open" && !head.headers.get("content-length");
    const holding = mayNeverEnd ? setTimeout(goLive, WHOLE_ANSWER_WAIT) : undefined;
    const stopReading = (): void => call.interrupt();
    this.attempt.onLimit = stopReading;
    const answer = await readAnswer(call, head, route, exchange.channel.memory, {
      onChunk: (chunk) => (live ? reply.write(chunk) : held.push(chunk)),
      isLive: () => live,
    });
    held.length = 0;
    clearTimeout(holding);
    const problem = exchange.operation.codec.learn && (await exchange.operation.codec.learn(answer));
    const result = await this.checkedByReceipt(resultOf(answer, this.write, exchange, late), head.status);
    if (!("outcome" in result)) return this.found(result, call);

    const finish: Executed["finish"] = () => {
      if (late) return this.logLate(call, head, result);
      if (problem && !live) return this.refuse(problem, result.outcome);
      if (!live && call.state === "broken" && !statusDecides && result.outcome === "unknown")
        return this.refuse(upstreamLost("cut short", this.guardedWrite), "unknown");
      const isWhole = !live && answer.body.whole;
      exchange.answerAttempt(
        this.attempt,
        { result, marks: this.marksOf(result), status: head.status },
        (disclosure) => {
          if (isWhole) exchange.send(this.annotated(answer, result, disclosure), disclosure);
          else if (!live) {
            reply.start(head.status, setWriteHeaders(head.headers, disclosure));
            reply.write(answer.body.bytes);
          }
        },
      );
      return isWhole ? undefined : pump(call, reply);
    };
    return { result, finish };
  }

  /**
   * Passes a stream's events on as they arrive, but holds back the one that answers the write until the outcome is
   * stored.
   */
  private async follow(stream: AnswerStream, head: Head): Promise<Executed> {
    const { reply } = this;
    const { operation } = this.exchange;
    const late = reply.started;
    if (!late) this.begin(head, undefined);
    this.onStop(stream);
    // The attempt's time limit must not cut off a caller that is still reading the stream. So after the limit, the
    // stream is aborted only once the caller's connection has closed.
    const abortOnClose = (): void => reply.onClose(() => stream.abort(TIMEOUT));
    this.attempt.onLimit = abortOnClose;
    const received = await stream.answer(late ? undefined : reply);
    const problem =
      "sent" in received
        ? upstreamLost(received.cause, this.guardedWrite)
        : await operation.codec.learn?.(received);
    const result = resultOf(received, this.write, this.exchange, late);

    const finish: Executed["finish"] = () => {
      if (late) return this.logLate(stream, head, result);
      stream.abort("the answer has come");
      const answered = { result, marks: this.marksOf(result), status: head.status, reason: problem?.reason };
      this.exchange.answerAttempt(this.attempt, answered, (disclosure) => {
        const last = problem
          ? operation.codec.refusal(problem, disclosure)
          : this.annotated(received as Answer, result, disclosure);
        const listener = stream.reply ?? reply;
        if (listener !== reply) this.exchange.delivery.watch(listener);
        listener.write(stream.lastEvent(last.body));
        listener.end();
      });
    };
    return { result, finish };
  }

  private upstreamHeaders(): HeaderList {
    const { route, write } = this;
    const { requestId, minted } = this.attempt;
    const headers = this.exchange.channel.upstreamHeaders().set("Write-Request-Id", headerForm(requestId));
    headers.set("Write-Effect-Key", this.attempt.effectKey()).set("Write-Receipt", this.attempt.receipt);
    this.exchange.span?.inject((name, value) => headers.set(name, value));
    // MCP answers are requested uncompressed, because a compressed stream cannot be read event by event.
    if (route.protocol === "mcp") headers.set("Accept-Encoding", "identity");
    else offerOnlyKnownCodings(headers);
    // `brought` is true if this request itself supplied the attempt's request id.
    const brought = !write.minted && write.requestId === requestId;
    // An API may treat a quoted and an unquoted id as two keys, so a resend spells the id as the first attempt did.
    const first = this.attempt.resends?.record;
    const respelled =
      first &&
      first.keyScheme !== FIRST_SCHEME &&
      headers.get("idempotency-key") &&
      Boolean(first.quoted) !== write.quoted;
    // A minted id is sent as Idempotency-Key only under `onUnknown: resend`, where the API needs it to spot a resend.
    // Elsewhere the header is a risk: Go's HTTP client may retry a POST that has it, so a Go proxy could duplicate the
    // write.
    if (brought ? respelled : !minted || route.onUnknown === "resend") {
      headers.set("Idempotency-Key", headerForm(requestId, first?.quoted));
      if (headers.get("x-idempotency-key")) headers.set("X-Idempotency-Key", headerForm(requestId));
    }
    return headers;
  }

  private beginStream(head: Head, soFar: Uint8Array): void {
    const outcome = outcomeOfHead(head, this.exchange);
    this.begin(head, outcome);
    if (soFar.length > 0) this.reply.write(soFar);
    if (outcome !== "applied" || !beginsStream(soFar)) return;
    this.exchange.delivery.answers(this.attempt.claimId, this.route);
    this.exchange.delivery.streamBegan();
  }

  private marksOf(result: Result): Mark[] {
    return marksOf(result, this.exchange.parsed?.conduct?.declined());
  }

  /** Sends the head of an answer that is passed on as it comes. */
  private begin({ status, headers }: Head, outcome: Outcome | undefined): void {
    // The caller must not see the answer end before the outcome is stored. Content-Length is therefore removed: with
    // that header, the caller would know that the answer is complete as soon as the last byte arrived.
    const open = headers.without((name) => name === "content-length");
    this.reply.start(status, setWriteHeaders(open, discloseAttempt(this.write, this.attempt, outcome)));
    this.reply.flush();
  }

  private annotated(answer: Answer, { outcome }: Result, { requestId }: Disclosure): Response {
    const tellsId = requestId !== undefined && this.attempt.minted && this.route.annotate === "body";
    const { codec } = this.exchange.operation;
    return answer.rewritten(tellsId ? codec.withMintedId(answer, requestId, outcome) : undefined);
  }

  private logLate(source: Pick<UpstreamCall, "abort">, { status }: Head, result: Result): void {
    source.abort("nobody is waiting");
    const id = result.outcome === "applied" && result.id ? `, id ${result.id}` : "";
    this.exchange.log.info(
      `late answer for request ${this.attempt.requestId}: ${status}, ${result.outcome}${id}`,
    );
  }

  private refuse(problem: Problem, outcome: Outcome): void {
    this.exchange.failAttempt(this.attempt, problem, outcome);
  }

  /**
   * The write, for use in error messages. It is undefined if this attempt was sent without a claim. The store then has
   * no record of the write, so an error message must not promise that a retry will be stopped.
   */
  private get guardedWrite(): Write | undefined {
    return this.attempt.claimId === undefined ? undefined : this.write;
  }
}

/**
 * Guesses from the bytes so far whether an answer is a stream of JSON lines rather than one slow JSON document. It
 * counts as a stream if nothing has arrived yet, or if the first line is a whole JSON value.
 */
function beginsStream(bytes: Uint8Array): boolean {
  const [firstLine] = textOf(bytes).trimStart().split("\n", 1);
  return firstLine === "" || new JsonDocument(firstLine).value !== undefined;
}
