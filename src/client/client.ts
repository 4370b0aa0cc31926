import { type LookupInit, type LookupResult, lookup } from "./lookup.ts";
import { type Pacing, resolvePacing } from "./pacing.ts";
import type { Fetch, GatewayAccess } from "./request.ts";
import { type WriteInit, type WriteResult, write } from "./write.ts";

export interface ClientOptions extends Partial<Pacing> {
  /** The gateway's URL. If it has a path, that is put before the path of each write. */
  readonly baseUrl: string | URL;
  /** Headers that are sent with every request. The caller's credentials belong here. */
  readonly headers?: RequestInit["headers"];
  /** The function that sends the requests. Default: the global `fetch`. */
  readonly fetch?: Fetch;
}

/**
 * Both methods throw only for invalid arguments, before anything is sent. Every other failure is returned as a result.
 */
export interface Client {
  /** Makes one write, and retries it for as long as that is safe. */
  write(path: string, init?: WriteInit): Promise<WriteResult>;
  /**
   * Asks whether a write was applied, without sending it. Pass its content key, or the arguments that `write` was
   * given.
   */
  lookup(keyOrPath: string, init?: LookupInit): Promise<LookupResult>;
}

export function createClient(options: ClientOptions): Client {
  const pacing = resolvePacing(options);
  const send = options.fetch ?? fetch;
  const gateway: GatewayAccess = {
    baseUrl: new URL(options.baseUrl),
    headers: new Headers(options.headers),
    // Redirects are not followed. A 307 would resend the write past the gateway, and a 303 would lose the gateway's
    // headers.
    fetch: (url, init) => send(url, { ...init, redirect: "manual" }),
  };
  return {
    write: (path, init = {}) => write(gateway, pacing, path, init),
    lookup: (keyOrPath, init = {}) => lookup(gateway, keyOrPath, init),
  };
}
