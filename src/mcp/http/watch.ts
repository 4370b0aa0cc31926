import type { AnswerSettings } from "../../config/route.ts";
import type { Reply, UpstreamCall } from "../../http/channel.ts";
import { readLimit } from "../../http/message/answer.ts";
import {
  EventSearch,
  eventText,
  isEventStream,
  isPlainEventStream,
  messageIn,
} from "../../http/message/events.ts";
import type { Pass } from "../../http/protocol.ts";
import { interruptAtLimit, pump, readAnswer } from "../../http/relay.ts";
import type { JsonDocument, Wanted } from "../../json/document.ts";
import type { Watcher } from "../client.ts";
import { responseTo } from "../message.ts";

/** The part of the server's answer that is held back, so that the gateway sees the JSON-RPC response first. */
interface HeldBack {
  /** The bytes that have been read but not yet sent to the caller. */
  readonly held?: Uint8Array;
  /** The server's JSON-RPC response, parsed. */
  readonly response?: JsonDocument;
}

/**
 * Returns a function that relays an HTTP answer to the caller. The watcher sees the JSON-RPC response in that answer
 * before the caller does.
 */
export function watching(watcher: Watcher): NonNullable<Pass["relay"]> {
  const { id, route } = watcher;
  return async (call, head, { reply, memory }) => {
    const readWhole = async (): Promise<HeldBack> => {
      const answer = await interruptAtLimit(call, route, readAnswer(call, head, route, memory));
      const response = messageIn(answer, responseTo(id));
      const text = isEventStream(head) ? undefined : watcher.rewrite?.(response);
      const { headers, body } = answer.rewritten(text === undefined ? undefined : Buffer.from(text));
      reply.start(head.status, headers);
      return { held: body, response };
    };
    const readStream = (): Promise<HeldBack> => {
      reply.start(head.status, head.headers.set("Content-Length", undefined));
      reply.flush();
      return passUpTo(responseTo(id), watcher, call, reply, route);
    };
    const { held, response } = await (isPlainEventStream(head) ? readStream() : readWhole());
    const learning = watcher.learn(response, reply);
    if (route.mode !== "observe") await learning;
    if (held) reply.write(held);
    await Promise.all([pump(call, reply), learning]);
  };
}

/** Forwards the events that come before the response, and returns the response without forwarding it. */
async function passUpTo(
  isResponse: Wanted,
  watcher: Watcher,
  call: UpstreamCall,
  reply: Reply,
  route: AnswerSettings,
): Promise<HeldBack> {
  const search = new EventSearch(isResponse, (text) => reply.write(Buffer.from(text)));
  const heldBack = (): HeldBack => {
    const { found } = search;
    if (!found) return {};
    const data = watcher.rewrite?.(found.message) ?? found.event.data;
    return { held: Buffer.from(eventText({ ...found.event, data })), response: found.message };
  };
  for (let chunk = await call.next(); chunk; chunk = await call.next()) {
    if (search.feed(chunk).found) return heldBack();
    if (search.pendingBytes > readLimit(route)) call.abort("too large to read");
  }
  search.finish();
  return heldBack();
}
