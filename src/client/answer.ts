import { JsonDocument } from "../json/document.ts";
import { plainText } from "../json/text.ts";
import { isJson, mediaType } from "../key/media-type.ts";
import { lastSegmentOf } from "../key/path.ts";

/** The top-level members of a JSON body. */
type BodyMembers = Readonly<Record<string, unknown>>;

export interface ParsedAnswer {
  /** The response, with its body still unread. */
  readonly response: Response;
  /** The body's members. There are none unless the body is a JSON object. */
  readonly members: BodyMembers;
  /** The API's id for the write, taken from the body. A numeric id is kept as text, so that no digit is lost. */
  readonly id?: string;
  /**
   * The `reason` member of the body, if the body is a problem document from the gateway itself. It is undefined for any
   * answer from the API.
   */
  readonly reason?: string;
  /** True if the body was declared as JSON, but the connection broke before its end. */
  readonly cut?: boolean;
}

/** Reads the body only if it is JSON, since any other body may be a stream that the caller wants as it arrives. */
export async function readAnswer(original: Response): Promise<ParsedAnswer> {
  const type = mediaType(original.headers.get("content-type") ?? "");
  if (!isJson(type)) return { response: original, members: {} };
  // The original is read here and the caller gets the clone, not the other way round. Some versions of Node cancel an
  // unread original when its clone is garbage-collected.
  const response = original.clone();
  const text = await original.text().catch(() => undefined);
  if (text === undefined) return { response, members: {}, cut: true };
  const document = new JsonDocument(text);
  const members: BodyMembers = Object(document.value);
  const reason = textOf(members.reason);
  const own = type === "application/problem+json" && members.type === `urn:writegate:${reason}`;
  const id = idAt(document, "/id") ?? idAt(document, "/data/id");
  return { response, members, id, reason: own ? reason : undefined };
}

/** Returns the API's id for a write. Like the gateway by default, it looks in the body and then in Location. */
export function idIn({ id, response }: ParsedAnswer): string | undefined {
  const location = response.headers.get("location") ?? "";
  return id ?? lastSegmentOf(location.replace(/^(?:https?:)?\/\/[^/?#]*|#.*/gi, ""));
}

export function textOf(member: unknown): string | undefined {
  return typeof member === "string" ? member : undefined;
}

function idAt(document: JsonDocument, pointer: string): string | undefined {
  const json = document.textAt(pointer);
  return json !== undefined && /^["\d-]/.test(json) ? plainText(json) : undefined;
}
