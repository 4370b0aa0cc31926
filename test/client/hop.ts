import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { createClient } from "../../src/client/index.ts";
import { startApi } from "../support/api.ts";
import { open } from "../support/client.ts";
import { guarded } from "../support/gateway.ts";

export const clientFor = (baseUrl, token = "alice", options = {}) =>
  createClient({ baseUrl, headers: { authorization: `Bearer ${token}` }, backoffMs: 1, ...options });

/** What a hop can do with the gateway's answer, once it has all of it. */
export const delivers = ({ response, answer, bytes }) =>
  response.writeHead(answer.statusCode, answer.headers).end(bytes);
export const cuts = ({ response, answer, bytes }) => {
  response.writeHead(answer.statusCode, answer.headers).write(bytes.subarray(0, 3));
  response.socket.destroySoon();
};

/**
 * A client, a load balancer, a gateway and an API, in that order. The hop's script is like an API's, and
 * a step that is wrapped in `relays` first takes the request to the gateway.
 */
export async function behindHop(defaults = {}, more = {}, options = {}) {
  const setup = await guarded(defaults, more);
  const relays = (then) => async (exchange) => {
    const { method, url, headers } = exchange.request;
    const relayed = open(setup.gate.url, method, url, {
      token: null,
      headers: { "content-type": null, ...headers },
    });
    const [answer] = await once(relayed.end(exchange.body), "response");
    await then({ ...exchange, answer, bytes: await buffer(answer) });
  };
  const hop = await startApi({ usually: relays(delivers) });
  return { ...setup, hop, relays, client: clientFor(hop.url, "alice", options) };
}
