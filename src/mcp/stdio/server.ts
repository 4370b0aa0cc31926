import { randomUUID } from "node:crypto";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Failure } from "../../engine/outcome.ts";
import { NO_BYTES } from "../../util/bytes.ts";
import { drained } from "../../util/drained.ts";
import { linesOf } from "../../util/lines.ts";
import { type Envelope, envelopeOf, keyOfId, withId, writeLine } from "./message.ts";

const MAX_NAME_LENGTH = 64;
const ENDED = "the server ended";

/** A message that has been handed to the server. */
export interface Sent {
  /** Resolves to the server's response, or to no bytes if the message was not a request. */
  readonly response: Promise<Uint8Array | Failure>;
  /** Stops waiting for the response. */
  abort(cause: string): void;
}

interface Awaited {
  readonly end: (response: Uint8Array | Failure) => void;
  /** The id that the host gave the request. It is set only if the request went to the server under a different id. */
  readonly hostId: string | undefined;
}

/** The connection to the server. It sends messages, and pairs each response with the request that waits for it. */
export class ServerLink {
  /**
   * The server's name as operators see it in the list of writes. It starts as the command, and becomes `name (command)`
   * once the server has reported its own name.
   */
  name: string;
  private readonly command: string;
  private readonly input: Writable;
  private readonly awaited = new Map<string, Awaited>();
  private ended = false;

  /** `input` is the server's standard input. `command` is the part of its command line that is safe to show. */
  constructor(input: Writable, command: string) {
    this.name = command;
    this.command = command;
    this.input = input.on("error", () => undefined);
  }

  /**
   * Reads the server's output until it closes. A response goes to the request that awaits it, and every other message
   * goes straight to the host.
   */
  async read(output: Readable, host: Writable): Promise<void> {
    try {
      for await (const line of linesOf(output)) {
        const { kind, id, serverName } = envelopeOf(line);
        if (serverName) this.name = `${serverName.slice(0, MAX_NAME_LENGTH)} (${this.command})`;
        const awaited = kind === "response" && id !== undefined ? this.awaited.get(keyOfId(id)) : undefined;
        if (awaited) {
          awaited.end(awaited.hostId ? withId(line, awaited.hostId) : line);
          // Let the event loop run once before reading the next line, so that this response can reach the host first.
          // Otherwise the server's next message could overtake it. A response that has to wait for the store can still
          // be overtaken.
          await nextTurn();
        } else writeLine(host, line);
        await drained(host);
      }
    } finally {
      this.ended = true;
      for (const { end } of this.awaited.values()) end({ sent: true, cause: ENDED });
    }
  }

  send(message: Uint8Array, { kind, id }: Envelope): Sent {
    if (this.ended || !this.input.writable) return settled({ sent: false, cause: ENDED });
    if (kind !== "request" || id === undefined) {
      writeLine(this.input, message);
      return settled(NO_BYTES);
    }
    // A host may reuse the id of a call that it has given up on. The new request is then sent under another id, so that
    // the old call's response is not mistaken for the new one's.
    const isTaken = this.awaited.has(keyOfId(id));
    const sentId = isTaken ? `"writegate-${randomUUID()}"` : id;
    const key = keyOfId(sentId);
    let end: Awaited["end"];
    const response = new Promise<Uint8Array | Failure>((resolve) => {
      end = resolve;
      this.awaited.set(key, { end, hostId: isTaken ? id : undefined });
    }).finally(() => this.awaited.delete(key));
    writeLine(this.input, isTaken ? withId(message, sentId) : message);
    return { response, abort: (cause) => end({ sent: true, cause }) };
  }

  drained(): Promise<void> {
    return drained(this.input);
  }

  /** Tells the server that no more is coming. */
  end(): void {
    this.input.end();
  }
}

function settled(response: Uint8Array | Failure): Sent {
  return { response: Promise.resolve(response), abort: () => undefined };
}
