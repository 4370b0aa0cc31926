import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** Starts one request on a connection of its own. It neither retries nor decodes, and sends the target as it is. */
export function open(url, method, path, { token = "alice", id, headers, ...options } = {}) {
  const all = {
    "content-type": "application/json",
    authorization: token && `Bearer ${token}`,
    "idempotency-key": id,
    ...headers,
  };
  const given = Object.fromEntries(Object.entries(all).filter(([, value]) => value != null));
  return (url.startsWith("https") ? httpsRequest : httpRequest)(url, {
    method,
    path,
    headers: given,
    agent: false,
    ...options,
  });
}

export async function answerTo(request) {
  const [response] = await once(request, "response");
  const bytes = await buffer(response);
  const text = bytes.toString();
  const { statusCode: status, headers } = response;
  const isJson = /json/.test(headers["content-type"]) && !headers["content-encoding"] && text !== "";
  return { status, headers, bytes, text, body: isJson ? JSON.parse(text) : undefined };
}

export function clientOf(url) {
  const send = (method, path, body = undefined, options = {}) => {
    const bytes = typeof body === "object" && !(body instanceof Uint8Array) ? JSON.stringify(body) : body;
    const request = open(url, method, path, options);
    if (bytes && !request.hasHeader("transfer-encoding"))
      request.setHeader("content-length", Buffer.byteLength(bytes));
    return answerTo(request.end(bytes));
  };
  return {
    url,
    send,
    post: (...args) => send("POST", ...args),
    get: (path, options) => send("GET", path, undefined, options),
  };
}

/** A bare connection, for what an HTTP client would not send. */
export function wire(url) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  const connection = { socket, received: "" };
  socket.on("data", (chunk) => {
    connection.received += chunk.toString("latin1");
  });
  socket.on("error", () => socket.destroy());
  onTestFinished(() => void socket.destroy());
  return connection;
}
