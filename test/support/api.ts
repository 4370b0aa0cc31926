import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export function json(response, status, value, headers = {}) {
  const body = typeof value === "string" || value instanceof Uint8Array ? value : JSON.stringify(value);
  const length = Buffer.byteLength(body);
  response.writeHead(status, { "Content-Type": "application/json", "Content-Length": length, ...headers });
  response.end(body);
}

/** What the API can do after it has stored a write. */
export const created = ({ response, id }) => json(response, 201, { id });
export const answers =
  (status, value = {}, headers = {}) =>
  ({ response }) =>
    json(response, status, value, headers);
/** Inside a framework the socket is the caller's own. */
export const resets = ({ response }) =>
  process.env.TEST_FRAMEWORK ? response.destroy() : response.socket.resetAndDestroy();
export const hangs = () => undefined;

/** An answer that waits until the test lets it go. */
export function held(then = created) {
  let release = () => undefined;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  return Object.assign((exchange) => released.then(() => then(exchange)), { release });
}

/** Each running API by its URL, for a guard that is to stand inside it. */
export const apis = new Map();

/** An API with no guard. It keeps every write that it receives, and answers as the test's script says. */
export async function startApi({ usually = created, tls = undefined, port = 0 } = {}) {
  const script = [];
  const api = {
    writes: [],
    reads: [],
    connections: 0,
    next: (...steps) => script.push(...steps),
    forgetScript: () => script.splice(0),
  };
  const serve = async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (body === undefined) return;
    const { method, url, headers, rawHeaders } = request;
    const isWrite = ["POST", "PUT", "PATCH", "DELETE"].includes(method);
    const id = (isWrite ? api.writes : api.reads).push({ method, url, headers, rawHeaders, body });
    await (script.shift() ?? usually)({ request, response, body, id });
  };
  const server = tls ? createTlsServer(tls, serve) : createServer(serve);
  server.on("connection", () => api.connections++);
  await once(server.listen(port, "127.0.0.1"), "listening");
  const stop = () => {
    server.close();
    server.closeAllConnections();
  };
  onTestFinished(stop);
  const bound = server.address().port;
  apis.set(`http://127.0.0.1:${bound}`, api);
  onTestFinished(() => void apis.delete(`http://127.0.0.1:${bound}`));
  return Object.assign(api, {
    server,
    serve,
    stop,
    port: bound,
    url: `${tls ? "https" : "http"}://127.0.0.1:${bound}`,
  });
}
