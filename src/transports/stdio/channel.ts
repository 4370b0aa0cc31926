import type { Route } from "../../config/routes.ts";
import {
  type Channel,
  type Response,
  UNCOUNTED,
  type UpstreamCall,
  type UpstreamRequest,
} from "../../message/channel.ts";
import { tooLarge } from "../../message/explain.ts";
import { HeaderList } from "../../message/header-list.ts";
import { LocalReply } from "../../message/local-reply.ts";
import { Refusal } from "../../message/problems.ts";
import { type Envelope, envelopeOf, withId } from "./message.ts";
import type { ServerLink } from "./server.ts";

/** The host's side. `done` is called if the line has gone out to a host that is still there. */
export type ToHost = (line: Uint8Array, done: () => void) => void;

/** One message of the host's, on its way through the guard. */
export class StdioChannel implements Channel {
  readonly reply: LocalReply;
  /** A line is in memory before it can be refused, and the one host is held back by its pipe. */
  readonly memory = UNCOUNTED;
  readonly draining: boolean;
  /** Resolves once the message has gone to the server, or has been answered. */
  readonly dispatched: Promise<void>;
  /** A shutdown waits for it: it is a guarded call, or may yet turn out to be one. */
  isPending = true;
  /** The host has cancelled its request. */
  isUnwanted = false;
  private readonly host: AbortSignal;
  private readonly finished = new AbortController();
  private readonly line: Uint8Array;
  private readonly envelope: Envelope;
  private readonly route: Route;
  private readonly server: ServerLink;
  private dispatch!: () => void;

  constructor(
    line: Uint8Array,
    envelope: Envelope,
    route: Route,
    server: ServerLink,
    toHost: ToHost,
    draining: boolean,
    host: AbortSignal,
  ) {
    this.host = host;
    this.line = line;
    this.envelope = envelope;
    this.route = route;
    this.server = server;
    this.draining = draining;
    this.reply = new LocalReply((response, delivered) => {
      const answer = this.isUnwanted ? undefined : lineOf(response, envelope);
      if (answer) toHost(answer, delivered);
    });
    this.dispatched = new Promise((resolve) => {
      this.dispatch = resolve;
    });
  }

  onLeave(listener: () => void): void {
    if (this.host.aborted) listener();
    else this.host.addEventListener("abort", listener, { signal: this.finished.signal });
  }

  async readBody(): Promise<Uint8Array> {
    if (this.line.length > this.route.maxBody) throw new Refusal(tooLarge(this.route.maxBody));
    return this.line;
  }

  upstreamHeaders(): HeaderList {
    return new HeaderList();
  }

  send({ body, maySend }: UpstreamRequest): UpstreamCall {
    if (!(body instanceof Uint8Array)) throw new TypeError("a message of MCP is one line in memory");
    if (body !== this.line) return this.server.send(body, envelopeOf(body));
    this.isPending = maySend !== undefined || this.route.mode === "observe";
    this.dispatch();
    return this.server.send(body, this.envelope, maySend);
  }

  sendAsItComes(): UpstreamCall {
    return this.send({ method: "POST", target: "/", headers: this.upstreamHeaders(), body: this.line });
  }

  countAsRead(): void {
    this.isPending = false;
  }

  /** The guard is done with it. */
  finish(): void {
    this.finished.abort();
    this.isPending = false;
    this.dispatch();
  }
}

function lineOf({ status, body }: Response, { kind, id }: Envelope): Uint8Array | undefined {
  // A 502 says that the server has ended, which the host is about to see for itself.
  const isAwaited = kind === "request" ? status !== 502 : status === 400;
  if (!isAwaited || body.length === 0) return undefined;
  // The gateway's own errors have no id, since over HTTP they need none.
  return status >= 400 && id !== undefined ? withId(body, id) : body;
}
