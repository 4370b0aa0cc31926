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
    // undici would check the certificate against the Host header, which under preserveHost a caller picks.
    connect({ ...options, servername: undefined }, (...result) => {
      done(...result);
      if (result[1]) skipContinue(result[1]);
    });
}

/**
 * A client must read past a 100 Continue that it did not ask for (RFC 9110, section 15.2). undici skips other
 * interim answers, but drops the connection at this one, and has no option for it. So its parser, which it has
 * just put on the socket, is told of a 102 instead. To filter the bytes would take a second parser.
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
