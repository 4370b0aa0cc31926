import { createParser, type EventSourceMessage, type EventSourceParser } from "eventsource-parser";
import type { Wanted } from "../../json/document.ts";
import { JsonDocument } from "../../json/document.ts";
import { mediaType } from "../../key/media-type.ts";
import type { Head } from "../channel.ts";
import type { Answer } from "./answer.ts";
import { codingsOf } from "./codings.ts";

/** Searches an event stream for the one message that answers a request. */
export class EventSearch {
  found: { readonly event: EventSourceMessage; readonly message: JsonDocument } | undefined;
  lastEventId: string | undefined;
  retryMs: number | undefined;
  /** Roughly how many bytes of the current, still unfinished event have arrived. */
  pendingBytes = 0;
  private readonly parser: EventSourceParser;
  private decoder = new TextDecoder();
  private finishing = false;

  /**
   * `wanted` recognises the message to search for. Everything that comes before that message is given to `onOther` as
   * event-stream text, ready to be passed on to the caller.
   */
  constructor(wanted: Wanted, onOther?: (text: string) => void) {
    const pass = (text: string): void => {
      if (!this.found && !this.finishing) onOther?.(text);
    };
    this.parser = createParser({
      onComment: (comment) => pass(`: ${comment}\n\n`),
      onRetry: (ms) => {
        this.retryMs = ms;
        pass(`retry: ${ms}\n`);
      },
      onEvent: (event) => {
        this.pendingBytes = 0;
        this.lastEventId = event.id ?? this.lastEventId;
        const message = new JsonDocument(event.data);
        if (wanted(message.value)) this.found ??= { event, message };
        else pass(eventText(event));
      },
    });
  }

  feed(chunk: Uint8Array): this {
    this.pendingBytes += chunk.length;
    const text = this.decoder.decode(chunk, { stream: true });
    this.parser.feed(text);
    return this;
  }

  /** Ends the search when the stream is over. A complete message counts even if the empty line after it is missing. */
  finish(): this {
    const { lastEventId } = this;
    this.finishing = true;
    this.parser.feed("\n\n");
    this.finishing = false;
    // The id of an unfinished event is not kept, so that the server sends that event again if the stream is resumed.
    this.lastEventId = lastEventId;
    return this;
  }

  /** Discards an unfinished event, so that the stream can continue on another connection. */
  reset(): void {
    this.parser.reset();
    this.decoder = new TextDecoder();
    this.pendingBytes = 0;
  }
}

export function eventText({ event, id, data }: EventSourceMessage): string {
  const head = (event === undefined ? "" : `event: ${event}\n`) + (id === undefined ? "" : `id: ${id}\n`);
  return `${head}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;
}

export function isEventStream({ headers }: Head): boolean {
  return mediaType(headers.get("content-type") ?? "") === "text/event-stream";
}

/** Returns true for an event stream that is not compressed, whose events can therefore be read as they arrive. */
export function isPlainEventStream(head: Head): boolean {
  return isEventStream(head) && codingsOf(head.headers).length === 0;
}

/** Returns the wanted message from an answer that has been read, whether the answer is JSON or an event stream. */
export function messageIn(answer: Answer, wanted: Wanted): JsonDocument | undefined {
  if (isEventStream(answer))
    return answer.plain && new EventSearch(wanted).feed(answer.plain).finish().found?.message;
  return wanted(answer.json?.value) ? answer.json : undefined;
}
