import { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { HUNG_UP, relay } from "../http/relay.ts";
import type { ProxyChannel } from "./channel.ts";

/**
 * A request that counts as an upgrade only if it is a WebSocket handshake or a CONNECT. By default, Node hands every
 * request with an Upgrade header to the `upgrade` listener, with its body unread.
 */
export class GatewayRequest extends IncomingMessage {
  declare private upgradeOffered: boolean;

  get upgrade(): boolean {
    if (!this.upgradeOffered) return false;
    // Java's HTTP client offers an upgrade to h2c on each POST. Such a POST must be guarded like any other write.
    return (
      this.method === "CONNECT" ||
      (this.method === "GET" && this.headers.upgrade?.toLowerCase() === "websocket")
    );
  }

  set upgrade(offered: boolean) {
    this.upgradeOffered = offered;
  }
}

/** Creates a response on a socket that Node has detached for an upgrade, so that the handshake can be answered. */
export function responseOn(request: IncomingMessage, socket: Socket): ServerResponse {
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  response.once("finish", () => socket.destroySoon());
  socket.on("drain", () => response.emit("drain")).on("error", () => socket.destroy());
  return response;
}

export async function tunnel(channel: ProxyChannel): Promise<void> {
  const { request, reply } = channel;
  const call = channel.sendAsItComes("websocket");
  reply.onClose(() => call.abort(HUNG_UP));
  const head = await call.head;
  const api = call.socket;
  if ("sent" in head || api === undefined) return relay(request, call, reply);

  reply.start(101, head.headers.set("Connection", "Upgrade").set("Upgrade", "websocket"));
  reply.flush();
  const caller = channel.raw.socket;
  // Errors are ignored, because it is normal for either side to drop the connection abruptly.
  await pipeline(caller, api, caller).catch(() => undefined);
  api.destroy();
  caller.destroy();
}
