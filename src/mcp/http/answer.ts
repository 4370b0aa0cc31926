import type { Route } from "../../config/route.ts";
import { Answer } from "../../http/message/answer.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import type { JsonDocument } from "../../json/document.ts";

/** Wraps a JSON-RPC response as an HTTP answer without the server's headers, so that no session id is stored or replayed. */
export function asAnswer({ text }: Pick<JsonDocument, "text">, route: Route): Answer {
  const head = { status: 200, headers: new HeaderList(["Content-Type", "application/json"]) };
  return new Answer(head, { bytes: Buffer.from(text), whole: true }, route);
}
