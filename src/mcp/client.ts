import type { Route } from "../config/route.ts";
import type { Recipient } from "../engine/delivery.ts";
import type { Identity } from "../engine/write.ts";
import type { JsonDocument } from "../json/document.ts";
import type { KnownOfCall, McpInspection } from "./inspect.ts";

/**
 * One client's session with a server. The gateway uses it only to find the running call that a message refers to, such
 * as a cancellation, or a user's no to a question from the server.
 */
export interface Session {
  /** The server's session id or, if the server has no sessions, a name for the caller. */
  readonly id: string;
  /**
   * True if the session's messages may reach other gateways too. Its running calls are then recorded in the store, so
   * that any gateway can handle their cancellation.
   */
  readonly isShared: boolean;
}

/** One message from a client, and what its transport knows about the sender. */
export interface Incoming {
  readonly route: Route;
  /** The server's endpoint. */
  readonly resource: string;
  /** A name for the server that people can read. */
  readonly server: string;
  /** A hash that identifies the person who uses the host, if the transport knows that in addition to the caller. */
  readonly user?: string;
  /** `inspect`, `identify` and `session` may each throw a ProblemError. */
  inspect(known?: KnownOfCall): McpInspection | Promise<McpInspection>;
  identify(route: Route): Identity | Promise<Identity>;
  session(): Session | Promise<Session>;
}

/** What the gateway does with the response to a request that it does not guard. */
export interface Watcher {
  /** The JSON-RPC id of the request whose response is watched. */
  readonly id: string;
  readonly route: Route;
  /**
   * Stores what the response shows. Except in observe mode, the response is held back until this is done, because the
   * caller's next call may depend on what is stored.
   */
  learn(response: JsonDocument | undefined, recipient: Recipient): Promise<void>;
  /** Returns the text to send in the place of the response, or undefined to leave it alone. */
  rewrite?(response: JsonDocument | undefined): string | undefined;
}

/** Says that a message is not guarded, and goes to the server unchanged. */
export interface Passing {
  readonly kind: "pass";
  /** The options of the tool that is called, which take the place of the route's. */
  readonly route?: Route;
  /** True if the message is known not to write, so that it may be aborted or sent again. */
  readonly reads?: boolean;
  /** This is called when the message is sent to the server. The response is passed on only after it has finished. */
  onSend?(recipient: Recipient): Promise<void> | void;
  readonly watcher?: Watcher;
}
