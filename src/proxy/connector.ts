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
 * Makes undici accept a 100 Continue that nobody asked for, as RFC 9110, section 15.2, requires. By itself, undici
 * would drop the connection.
 */
function skipContinue(socket: Socket): void {
  // undici has no option to accept a 100, so its parser is patched. Removing the 100 from the byte stream instead would
  // need a second HTTP parser.
  const slot = Object.getOwnPropertySymbols(socket).find(({ description }) => description === "parser");
  const parser: AnswerParser | undefined = slot && Reflect.get(socket, slot);
  const onHead = parser?.onHeadersComplete;
  if (!onHead) return;
  // undici ignores a 102 Processing, so the 100 is passed to it as a 102.
  const onAnyHead: typeof onHead = (status, upgrade, keepAlive) =>
    onHead.call(parser, status === 100 ? 102 : status, upgrade, keepAlive);
  parser.onHeadersComplete = onAnyHead;
}
