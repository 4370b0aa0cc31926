import type { Socket } from "node:net";
import { hostname } from "node:os";
import type { TLSSocket } from "node:tls";
import type { Config } from "../config/schema.ts";
import type { Problem } from "../flow/problem.ts";
import type { Response } from "../http/channel.ts";
import { HeaderList } from "../http/message/header-list.ts";
import { problemAnswer } from "../http/message/problem-answer.ts";
import type { ProxyChannel } from "./channel.ts";
import { transferCodingsOf } from "./transfer-codings.ts";

/** A request with this many headers is refused, because Node silently drops any more, and one could be a request id. */
const MAX_HEADERS = 1000;
const LOOPBACK = ["localhost", "127.0.0.1", "::1"];

export function invalid(cause: string, status?: number): Problem {
  return { reason: "invalid_request", detail: `${cause} Nothing was sent.`, status };
}

export function notForwardProxy(cause: string): Problem {
  return invalid(
    `${cause} The gateway is not a forward proxy, and serves only its own APIs. Use its address as the base URL, not in HTTP_PROXY or HTTPS_PROXY.`,
  );
}

/**
 * Checks a request's target and headers. If it must not be passed on, for example because it has two Host headers or is
 * meant for another server, the gateway's own answer is returned (RFC 9112, sections 3.2 and 6.1).
 */
export function screen(channel: ProxyChannel, target: string, config: Config): Response | undefined {
  const { method, headers, route } = channel.request;
  const problem = faultIn(headers);
  if (problem) return problemAnswer(problem);
  if (target.startsWith("/")) return undefined;
  // `OPTIONS *` asks about the server as a whole. undici cannot send it, so the gateway answers it.
  if (target === "*" && method === "OPTIONS")
    return { status: 200, headers: new HeaderList(["Content-Length", "0"]), body: new Uint8Array() };

  const url = /^https?:\/\//i.test(target) ? URL.parse(target) : null;
  if (!url) return problemAnswer(invalid("The target must be a path, or an http or https URL."));
  if (!namesApi(url, route.upstream) && !namesGateway(url, channel.raw.socket, config))
    return problemAnswer(notForwardProxy(`The target names another host, ${url.host}.`));
  // If the target is an absolute URL, its host replaces the Host header.
  headers.set("Host", url.host);
  channel.raw.headers.host = url.host;
  return undefined;
}

function faultIn(headers: HeaderList): Problem | undefined {
  if (headers.flat.length >= 2 * MAX_HEADERS)
    return invalid(`The request must have fewer than ${MAX_HEADERS} headers.`, 431);
  if (headers.all("host").length > 1) return invalid("The request has more than one Host header.");
  if (transferCodingsOf(headers).length > 0)
    return invalid("Transfer-Encoding may only be chunked. Name a compression in Content-Encoding.", 501);
  return undefined;
}

function namesApi(url: URL, upstream: URL): boolean {
  return url.port === upstream.port && isSameName(url.hostname, upstream.hostname);
}

/**
 * Returns true if a target that is an absolute URL points at this gateway. Comparing it with the Host header would
 * prove nothing: a client that mistakes the gateway for a forward proxy names the other server in both places.
 */
function namesGateway(url: URL, socket: Socket | TLSSocket, { listen }: Config): boolean {
  const secure = url.protocol === "https:";
  if (secure && "servername" in socket && isSameName(url.hostname, socket.servername || "")) return true;
  const names = [socket.localAddress ?? "", listen.host, hostname()];
  const port = Number(url.port || (secure ? 443 : 80));
  return port === socket.localPort && names.some((name) => isSameName(url.hostname, name));
}

function isSameName(...names: [string, string]): boolean {
  const [one, other] = names.map((name) => name.toLowerCase().replace(/^\[|\]$|^::ffff:(?=\d+\.)/g, ""));
  return one === other || (LOOPBACK.includes(one) && LOOPBACK.includes(other));
}
