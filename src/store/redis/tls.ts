import { isIP } from "node:net";
import { type ConnectionOptions, checkServerIdentity } from "node:tls";
import type { Certificates } from "../../config/pem.ts";
import type { RedisAddress } from "../../config/redis-url.ts";

/** Returns the TLS options for connecting to `host`. */
export function tlsOptions(
  { topology, nodes }: RedisAddress,
  host: string,
  certificates: Certificates | undefined,
): ConnectionOptions & { tls: true } {
  // A cluster node's certificate may be for any host in the store's URL, instead of for `host`. Nodes are often reached
  // by IP address, and share one certificate for the cluster's DNS name.
  const others = topology === "cluster" ? nodes.map((node) => node.host) : [];
  return {
    tls: true,
    ...certificates,
    servername: [host, ...others].find((name) => !isIP(name)),
    checkServerIdentity: (_servername, certificate) =>
      others.some((name) => checkServerIdentity(name, certificate) === undefined)
        ? undefined
        : checkServerIdentity(host, certificate),
  };
}

/**
 * Matches the errors that may mean that Redis wants a client certificate. Redis says so in a TLS alert, but closes the
 * connection right after it, so the gateway may see only a reset connection.
 */
const HUNG_UP = /ECONNRESET|EPIPE|Socket closed unexpectedly|alert handshake failure/;

/** Returns an error's message, with advice added if the error concerns the gateway's client certificate. */
export function withTlsAdvice(message: string, certificates: Certificates | undefined): string {
  const fix = "set storeTls.cert and storeTls.key";
  if (certificates?.cert !== undefined) {
    const alert = /alert (unknown ca|[a-z ]*certificate[a-z ]*)/.exec(message)?.[1];
    return alert ? `Redis refuses the client certificate in storeTls (${alert})` : message;
  }
  if (message.includes("alert certificate required")) return `Redis wants a client certificate: ${fix}`;
  return HUNG_UP.test(message) ? `${message.trim()}. If Redis wants a client certificate, ${fix}` : message;
}
