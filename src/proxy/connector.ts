import type { Socket } from "node:net";
import { buildConnector } from "undici";
import { readKeyPair } from "../config/key-pair.ts";
import { readPem } from "../config/pem.ts";
import type { Config } from "../config/schema.ts";

interface AnswerParser {
  onHeadersComplete?(status: number, upgrade: boolean, keepAlive: boolean): number;
}

/** Opens connections to an API. Throws a SettingsError if its certificates cannot be used. */
export function connectorFor({ upstreamCa, upstreamTls }: Config): buildConnector.connector {
  const connect = buildConnector({
    ca: upstreamCa && readPem("upstreamCa", upstreamCa),
    ...(upstreamTls && readKeyPair("upstreamTls", upstreamTls)),
  });
  return (options, done) =>
    // `servername` is cleared, so that the certificate is checked against the upstream's own host name. undici would
    // otherwise check it against the Host header, which under `preserveHost` is chosen by the caller.
    connect({ ...options, servername: undefined }, (...result) => {
      done(...result);
      if (result[1]) skipContinue(result[1]);
    });
}

/**
 * An API may send a 100 Continue that nobody asked for, and RFC 9110, section 15.2, requires a client to accept that.
 * undici drops the connection instead, and no option changes this. It does skip other 1xx answers, so this function
 * patches undici's parser to treat a 100 as a 102. The alternative, removing the 100 from the byte stream, would need a
 * second HTTP parser.
 */
function skipContinue(socket: Socket): void {
  const slot = Object.getOwnPropertySymbols(socket).find(({ description }) => description === "parser");
  const parser: AnswerParser | undefined = slot && Reflect.get(socket, slot);
  const onHead = parser?.onHeadersComplete;
  if (!onHead) return;
  const onAnyHead: typeof onHead = (status, upgrade, keepAlive) =>
    onHead.call(parser, status === 100 ? 102 : status, upgrade, keepAlive);
  parser.onHeadersComplete = onAnyHead;
}
