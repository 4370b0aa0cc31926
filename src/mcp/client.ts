import type { Route } from "../config/routes.ts";
import type { Recipient } from "../engine/delivery.ts";
import type { Identity } from "../engine/write.ts";
import type { JsonDocument } from "../json/document.ts";
import type { KnownOfCall, McpInspection } from "./inspect.ts";

/** One client's conversation with a server. */
export interface Session {
  /** The server's name for it or, if it has none, the caller's. */
  readonly id: string;
  /** Its messages may reach other gateways too. */
  readonly isShared: boolean;
}

/** One message of a client's, and what its transport knows of who sent it. */
export interface Incoming {
  readonly route: Route;
  /** The server's endpoint. */
  readonly resource: string;
  /** A name for the server that people can read. */
  readonly server: string;
  /** These three may throw a Refusal. */
  inspect(known?: KnownOfCall): McpInspection | Promise<McpInspection>;
  identify(route: Route): Identity | Promise<Identity>;
  session(): Session | Promise<Session>;
}

/** What the gateway does with the response to a request that it does not guard. */
export interface Watcher {
  /** The JSON-RPC id of that request. */
  readonly id: string;
  readonly route: Route;
  /** The caller gets the response only once this is done, because it may act on it at once. */
  learn(response: JsonDocument | undefined, recipient: Recipient): Promise<void>;
  /** The text to send in its place. */
  rewrite?(response: JsonDocument | undefined): string | undefined;
}

/** The message goes to the server as it is. */
export interface Passing {
  readonly kind: "pass";
  /** A tool's own options. */
  readonly route?: Route;
  /** It is known not to write. */
  readonly reads?: boolean;
  /** It is called as the message goes out, and awaited before the response goes on. */
  onSend?(recipient: Recipient): Promise<void> | void;
  readonly watcher?: Watcher;
}
