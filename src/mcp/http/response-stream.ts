import { setTimeout as sleep } from "node:timers/promises";
import type { Route } from "../../config/route.ts";
import type { Failure } from "../../engine/outcome.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Channel, Reply, UpstreamCall } from "../../http/channel.ts";
import { Answer, readLimit } from "../../http/message/answer.ts";
import { AnswerRoom } from "../../http/message/answer-room.ts";
import { EventSearch, eventText, isPlainEventStream } from "../../http/message/events.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import type { AnswerStream } from "../../http/protocol.ts";
import { pump } from "../../http/relay.ts";
import type { JsonDocument, Wanted } from "../../json/document.ts";

/** Bounds on the pause before a stream is resumed, whatever the server asks for. */
const MIN_PAUSE: Ms = 100;
const MAX_PAUSE: Ms = 30_000;
const MAX_EVENT_IDS = 1000;
const OF_THE_POST = /^(content-|(x-)?idempotency-key$|write-)/;

/**
 * Reads the server-sent events with which an MCP server answers a tool call. It reads until the JSON-RPC response
 * arrives, even if the caller has hung up, because that response shows the write's outcome.
 */
export class ResponseStream implements AnswerStream {
  private readonly channel: Channel;
  private readonly target: string;
  private readonly route: Route;
  private readonly search: EventSearch;
  private call: UpstreamCall;
  reply: Reply | undefined;
  /** The ids of the latest events. The caller may resume the stream after any of them. */
  private readonly eventIds = new Set<string>();
  private resumer: Channel | undefined;
  private aborted: string | undefined;
  /** `backlog` is how many bytes a slow caller has yet to read. `mostBacklog` is the largest backlog so far. */
  private readonly held = { backlog: 0, mostBacklog: 0 };
  /** Reserves enough of the `maxBuffered` memory budget to hold the largest event read so far. */
  private readonly room: AnswerRoom;

  constructor(call: UpstreamCall, channel: Channel, target: string, route: Route, isResponse: Wanted) {
    this.channel = channel;
    this.target = target;
    this.route = route;
    this.call = call;
    this.room = new AnswerRoom(channel.memory);
    this.search = new EventSearch(isResponse, (text) => this.passOn(text));
  }

  async answer(reply: Reply | undefined): Promise<Answer | Failure> {
    const { search } = this;
    this.reply = reply;
    do {
      for (let chunk = await this.call.next(); chunk; chunk = await this.call.next()) {
        const { found } = search.feed(chunk);
        if (found) return asAnswer(found.message, this.route);
        if (!(await this.hasRoomForEvent())) this.abort("too large to read");
      }
      const { found } = search.finish();
      if (found) return asAnswer(found.message, this.route);
    } while (await this.resume());
    return { sent: true, cause: this.aborted ?? "the stream ended early" };
  }

  hasSent(eventId: string): boolean {
    return this.aborted === undefined && !this.search.found && this.eventIds.has(eventId);
  }

  /**
   * Lets the caller resume the stream with a GET. A server sends a stream to only one connection. So the gateway drops
   * its current connection, forwards the caller's GET, and looks for the response in the answer to that GET.
   */
  resumeFor(channel: Channel): Promise<void> {
    this.resumer?.reply.cut();
    this.resumer = channel;
    this.call.abort("the caller has resumed the stream");
    return new Promise((resolve) => channel.reply.onClose(resolve));
  }

  lastEvent(body: Uint8Array): Uint8Array {
    return Buffer.from(eventText({ ...this.search.found?.event, data: Buffer.from(body).toString() }));
  }

  abort(cause: string): void {
    this.aborted ??= cause;
    this.resumer?.reply.cut();
    this.call.abort(cause);
  }

  /**
   * Forwards an event to the caller. The gateway never waits for a slow caller, because that would keep the write in
   * flight. It buffers the events instead, and disconnects a caller that falls too far behind.
   */
  private passOn(text: string): void {
    const { reply, held, route, channel } = this;
    const bytes = Buffer.from(text);
    this.rememberEventId();
    if (reply === undefined || reply.write(bytes)) return;
    if (held.backlog === 0)
      void reply.drained().then(() => {
        held.backlog = 0;
      });
    held.backlog += bytes.length;
    const more = Math.max(0, held.backlog - held.mostBacklog);
    held.mostBacklog += more;
    if (held.backlog <= readLimit(route) && channel.memory.take(more)) return;
    reply.cut();
    this.reply = undefined;
  }

  private rememberEventId(): void {
    const { eventIds } = this;
    if (this.search.lastEventId !== undefined) eventIds.add(this.search.lastEventId);
    if (eventIds.size > MAX_EVENT_IDS) eventIds.delete(eventIds.values().next().value as string);
  }

  private async hasRoomForEvent(): Promise<boolean> {
    const size = this.search.pendingBytes;
    if (size > readLimit(this.route)) return false;
    await this.room.waitAt(size);
    return this.room.growTo(size);
  }

  /**
   * Resumes a stream that ended before the JSON-RPC response arrived, or returns false if that is impossible. In
   * protocol version 2025-11-25, a server may close a stream whose events have ids, and continue it in answer to a GET.
   */
  private async resume(): Promise<boolean> {
    const { channel, target, route } = this;
    const { lastEventId, retryMs = 0 } = this.search;
    if (this.aborted || !lastEventId || /[^ -~]/.test(lastEventId)) return false;
    // Pause for the time in the stream's `retry` field. The pause ends early if the caller is waiting to resume. It
    // always lasts at least `MIN_PAUSE`, so that the server has time to notice that the previous connection has closed.
    const pause = Math.min(Math.max(retryMs, MIN_PAUSE), MAX_PAUSE);
    for (let waited = 0; waited < pause && !(waited > 0 && this.resumer); waited += MIN_PAUSE)
      await sleep(MIN_PAUSE, undefined, { ref: false });
    if (this.aborted) return false;
    const { resumer } = this;
    this.resumer = undefined;
    const headers = resumer?.upstreamHeaders() ?? channel.upstreamHeaders().set("Last-Event-ID", lastEventId);
    this.search.reset();
    // The gateway resumes the stream itself, because it must see the response in order to store it.
    this.call = channel.send({
      method: "GET",
      target,
      headers: headers.without((name) => OF_THE_POST.test(name)).set("Accept-Encoding", "identity"),
      timeout: route.timeout,
    });
    const head = await this.call.head;
    const resumed = !("sent" in head) && head.status === 200 && isPlainEventStream(head);
    if (resumer === undefined) return resumed || this.resumer !== undefined;
    if ("sent" in head) resumer.reply.cut();
    else if (resumed) {
      this.reply?.cut();
      this.reply = resumer.reply;
      resumer.reply.start(head.status, head.headers);
      resumer.reply.flush();
    } else {
      // The caller tried to resume the stream with a GET, and the server rejected it. The rejection is passed on to the
      // caller. The gateway still needs the response, so it will resume the stream with a GET of its own.
      resumer.reply.start(head.status, head.headers);
      await pump(this.call, resumer.reply);
    }
    return true;
  }
}

/**
 * Wraps a JSON-RPC response as an HTTP answer. The server's headers are left out, so that no session id is stored or
 * replayed.
 */
export function asAnswer({ text }: Pick<JsonDocument, "text">, route: Route): Answer {
  const head = { status: 200, headers: new HeaderList(["Content-Type", "application/json"]) };
  return new Answer(head, { bytes: Buffer.from(text), whole: true }, route);
}
