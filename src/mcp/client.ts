import type { Route } from "../config/route.ts";
import type { Recipient } from "../engine/delivery.ts";
import type { Identity } from "../engine/write.ts";
import type { JsonDocument } from "../json/document.ts";
import type { KnownOfCall, McpInspection } from "./inspect.ts";

/**
 * One client's session with a server. The gateway uses the session only to find the running call that a later message
 * refers to. The later message may cancel the call, or say that the user has declined a question from the server.
 */
export interface Session {
  /** The server's session id. If the server has no sessions, this is a string that identifies the caller instead. */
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
  /**
   * A hash that identifies the person who runs the MCP host application. Several people may count as one caller, and
   * the hash keeps one person from being shown the result of another's call. Only stdio sets it.
   */
  readonly user?: string;
  /** `inspect`, `identify` and `session` may each throw a ProblemError. */
  inspect(known?: KnownOfCall): McpInspection | Promise<McpInspection>;
  identify(route: Route): Identity | Promise<Identity>;
  session(): Session | Promise<Session>;
}

/** Hooks that read, and may rewrite, the server's response to an unguarded request such as `tools/list`. */
export interface Watcher {
  /** The JSON-RPC id of the request whose response is watched. */
  readonly id: string;
  readonly route: Route;
  /**
   * Stores what the gateway needs from the response, such as the hints in a tool list. Except under `mode: observe`,
   * the response is held back until this finishes, because the caller's next call may depend on what is stored.
   */
  learn(response: JsonDocument | undefined, recipient: Recipient): Promise<void>;
  /** Returns the text to send in the place of the response, or undefined to leave it alone. */
  rewrite?(response: JsonDocument | undefined): string | undefined;
}

/** The decision to pass a message to the server unchanged, without guarding it. */
export interface Passing {
  readonly kind: "pass";
  /** The route with the called tool's own options applied. If it is set, it is used instead of the endpoint's route. */
  readonly route?: Route;
  /** True if the message is known not to write, so that a shutdown need not wait for it to finish. */
  readonly reads?: boolean;
  /**
   * A hook that is called when the message is sent to the server. The server's response is held back from the MCP
   * client until the hook has finished.
   */
  onSend?(recipient: Recipient): Promise<void> | void;
  readonly watcher?: Watcher;
}
