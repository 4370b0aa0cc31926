import type { Channel, Request } from "../../http/channel.ts";
import { messageIn } from "../../http/message/events.ts";
import type { HeaderList } from "../../http/message/header-list.ts";
import { fetchAnswer } from "../../http/relay.ts";
import type { JsonDocument } from "../../json/document.ts";
import { objectOf, plainText, present } from "../../json/text.ts";
import { responseTo, type ToolRequest } from "../message.ts";
import type { Question } from "../probe.ts";
import { requestFor } from "../probe.ts";
import type { Parameter } from "../schema.ts";

const OF_THE_CALL = /^(content-|accept|(x-)?idempotency-key$|write-|mcp-(method|name|param-)|last-event-id$)/;

/** Sends a request of the gateway's own, in the session and with the credentials of `call`. Returns its response. */
export async function ask(
  channel: Channel,
  { target, route }: Request,
  call: ToolRequest,
  question: Question,
): Promise<JsonDocument | undefined> {
  const { method, name, params, parameters } = question;
  const { id, body } = requestFor(question, call);
  const headers = channel
    .upstreamHeaders()
    .without((header) => OF_THE_CALL.test(header))
    .add("Content-Type", "application/json")
    .add("Accept", "application/json, text/event-stream");
  if (call.wantsResultType) {
    headers.add("Mcp-Method", method).add("Mcp-Name", headerValueOf(name));
    mirror(params.arguments, parameters, headers);
  }
  const answer = await fetchAnswer(channel, route, { method: "POST", target, headers, body });
  return "sent" in answer ? undefined : messageIn(answer, responseTo(id));
}

/**
 * Copies each argument into an `Mcp-Param-` header, if the tool's schema names a header for that argument. MCP's
 * protocol version 2026-07-28 demands this in the section "Custom Headers from Tool Parameters".
 */
function mirror(json: string | undefined, parameter: Parameter | undefined, headers: HeaderList): void {
  if (json === undefined || parameter === undefined) return;
  if (parameter.header && /^[\w!#$%&'*+.^`|~-]+$/.test(parameter.header))
    headers.add(`Mcp-Param-${parameter.header}`, headerValueOf(plainText(json)));
  const given = objectOf(json);
  for (const [name, member] of parameter.members ?? []) mirror(present(given.get(name)), member, headers);
}

function headerValueOf(text: string): string {
  const isPlain = /^[ -~]*$/.test(text) && text === text.trim() && !/^=\?base64\?.*\?=$/.test(text);
  return isPlain ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`;
}
