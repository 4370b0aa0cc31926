import { type IncomingMessage, maxHeaderSize, type ServerResponse, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import type { Problem } from "../flow/problem.ts";
import { problemAnswer } from "../http/message/problem-answer.ts";
import { LINGER_MS } from "./reply.ts";
import { invalid, notForwardProxy } from "./screen.ts";

// Refuses input for which Node creates no response object, by writing the answer directly to the socket.

const HEAD_TOO_LARGE = invalid(`The target and headers are over the limit of ${maxHeaderSize} bytes.`, 431);

/** Refuses input that Node's parser could not read as HTTP, such as a target with unescaped spaces or accents. */
export function refuseUnreadable(
  { code, reason }: Error & { code?: string; reason?: string },
  socket: Socket,
): void {
  // Node reports the error again for each further chunk. Only the first report is answered.
  if (socket.writableEnded) return;
  const advice = code === "HPE_INVALID_URL" ? " Percent-encode the target." : "";
  const detail = `The request is not valid HTTP/1.1: ${reason}.${advice}`;
  if (code === "HPE_HEADER_OVERFLOW") refuse(socket, HEAD_TOO_LARGE);
  else if (code?.startsWith("HPE_")) refuse(socket, { reason: "invalid_request", detail });
  else socket.destroySoon();
}

export function refuseConnect(_request: IncomingMessage, socket: Socket): void {
  socket.on("error", () => socket.destroy()).resume();
  refuse(socket, notForwardProxy("CONNECT asks for a tunnel."));
}

function refuse(socket: Socket, problem: Problem): void {
  // No refusal is sent while an earlier request on this socket awaits its answer. The caller would take the refusal for
  // that answer, although the earlier request may have reached the API.
  const { _httpMessage: pending } = socket as { _httpMessage?: ServerResponse };
  const mayAnswer = !pending || (!pending.req.complete && !pending.headersSent);
  if (socket.writable && mayAnswer) socket.end(bytesOf(problem));
  // Closing a socket while the caller is still sending resets the connection, and the caller loses the refusal. So the
  // close is delayed, unless a response is pending on this socket.
  if (pending) socket.destroySoon();
  else setTimeout(() => socket.destroy(), LINGER_MS).unref();
}

function bytesOf(problem: Problem): Buffer {
  const { status, headers, body } = problemAnswer(problem);
  const lines = headers
    .add("Connection", "close")
    .flat.map((part, at) => (at % 2 ? `${part}\r\n` : `${part}: `));
  return Buffer.concat([
    Buffer.from(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines.join("")}\r\n`),
    body,
  ]);
}
