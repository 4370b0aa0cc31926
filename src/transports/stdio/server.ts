import { randomUUID } from "node:crypto";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { UpstreamCall } from "../../message/channel.ts";
import { HeaderList } from "../../message/header-list.ts";
import { LocalCall } from "../../message/local-call.ts";
import { linesOf } from "./lines.ts";
import { drained, type Envelope, envelopeOf, keyOfId, withId, writeLine } from "./message.ts";

const MAX_NAME_LENGTH = 64;
const ENDED = "the server ended";

interface Awaited {
  readonly call: LocalCall;
  /** The host's own id, if the server got another. */
  readonly hostId: string | undefined;
}

/** The server's side: sends it messages, and pairs its responses with the requests that wait for them. */
export class ServerLink {
  /** For people. It gains the name that the server gives itself. */
  name: string;
  private readonly command: string;
  private readonly input: Writable;
  private readonly awaited = new Map<string, Awaited>();
  private ended = false;

  /** `input` is the server's standard input, and `command` as much of its command line as may be shown. */
  constructor(input: Writable, command: string) {
    this.name = command;
    this.command = command;
    this.input = input.on("error", () => undefined);
  }

  /** Passes all that is no awaited response on to the host, until the server closes its output. */
  async read(output: Readable, host: Writable): Promise<void> {
    try {
      for await (const line of linesOf(output)) {
        const { kind, id, serverName } = envelopeOf(line);
        if (serverName) this.name = `${serverName.slice(0, MAX_NAME_LENGTH)} (${this.command})`;
        const awaited = kind === "response" && id !== undefined ? this.awaited.get(keyOfId(id)) : undefined;
        if (awaited) {
          const headers = new HeaderList(["Content-Type", "application/json"]);
          awaited.call.answer({
            status: 200,
            headers,
            body: awaited.hostId ? withId(line, awaited.hostId) : line,
          });
          // A response that need not be stored stays ahead of the messages behind it.
          await nextTurn();
        } else writeLine(host, line);
        await drained(host);
      }
    } finally {
      this.ended = true;
      for (const { call } of this.awaited.values()) call.abort(ENDED);
    }
  }

  send(message: Uint8Array, { kind, id }: Envelope, maySend?: () => boolean): UpstreamCall {
    const call = new LocalCall();
    if (this.ended || !this.input.writable) call.abort(ENDED);
    if (!call.begin(maySend)) return call;
    if (kind !== "request" || id === undefined) {
      writeLine(this.input, message);
      call.answer({ status: 202, headers: new HeaderList(), body: new Uint8Array() });
    } else {
      // A host may use the id of a call that it has given up, whose response must not be taken for this one's.
      const isTaken = this.awaited.has(keyOfId(id));
      const sentId = isTaken ? `"writegate-${randomUUID()}"` : id;
      const key = keyOfId(sentId);
      this.awaited.set(key, { call, hostId: isTaken ? id : undefined });
      void call.head.then(() => this.awaited.delete(key));
      writeLine(this.input, isTaken ? withId(message, sentId) : message);
    }
    return call;
  }

  drained(): Promise<void> {
    return drained(this.input);
  }

  /** Tells the server that no more is coming. */
  end(): void {
    this.input.end();
  }
}
