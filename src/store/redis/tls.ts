import { isIP } from "node:net";
import { type ConnectionOptions, checkServerIdentity } from "node:tls";
import type { Certificates } from "../../config/pem.ts";
import type { RedisAddress } from "../../config/redis-url.ts";

/**
 * A server's certificate must name its own host. In a cluster it may name a host in the URL instead,
 * because nodes often go by their addresses and share one certificate for the cluster's name.
 */
export function tlsOptions(
  { topology, nodes }: RedisAddress,
  host: string,
  certificates: Certificates | undefined,
): ConnectionOptions & { tls: true } {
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
 * Matches the errors that a missing client certificate may cause. Redis closes the connection right after its TLS
 * alert, and the reset may arrive first.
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
