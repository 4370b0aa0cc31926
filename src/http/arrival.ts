/** What the listener knows of a request, and what it needs to know of it at a shutdown. */
export interface Arrival {
  /** The gateway is shutting down. */
  readonly draining: boolean;
  /** The caller asks for a WebSocket. */
  readonly upgrading: boolean;
  /** By its method, until a protocol's adapter has read the body and knows better. */
  kind: "read" | "write";
}
