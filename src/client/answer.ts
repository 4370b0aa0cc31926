import { isJson, mediaType } from "../key/media-type.ts";

/** A JSON object, with each number as the string of its digits. */
type Members = Readonly<Record<string, unknown>>;

export interface Answer {
  /** Its body is unread. */
  readonly response: Response;
  /** Empty unless the body is a JSON object. */
  readonly members: Members;
  /** Present if the answer is a problem of the gateway's own. */
  readonly reason?: string;
  /** The body is JSON, and broke off. */
  readonly cut?: boolean;
}

/** The closing quote is optional, so that a string that never ends is scanned only once. */
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|(-?\d[\d.eE+-]*)/g;

/** Reads only JSON, since any other body may be a stream that the caller wants as it arrives. */
export async function readAnswer(original: Response): Promise<Answer> {
  const type = mediaType(original.headers.get("content-type") ?? "");
  if (!isJson(type)) return { response: original, members: {} };
  // The caller gets the clone. Some versions of Node cancel an unread original when its clone is collected.
  const response = original.clone();
  const text = await original.text().catch(() => undefined);
  if (text === undefined) return { response, members: {}, cut: true };
  const members = parseExactly(text);
  const reason = textOf(members.reason);
  const own = type === "application/problem+json" && members.type === `urn:writegate:${reason}`;
  return { response, members, reason: own ? reason : undefined };
}

/** The id of what a write made, from where the gateway looks by default. */
export function idIn({ members, response }: Answer): string | undefined {
  return (
    textOf(members.id) ?? textOf(Object(members.data).id) ?? lastSegment(response.headers.get("location"))
  );
}

export function textOf(member: unknown): string | undefined {
  return typeof member === "string" ? member : undefined;
}

/** JSON.parse alone would round a 64-bit id. */
function parseExactly(text: string): Members {
  try {
    return Object(
      JSON.parse(text.replace(STRING_OR_NUMBER, (all, number) => (number ? `"${number}"` : all))),
    );
  } catch {
    return {};
  }
}

function lastSegment(location: string | null): string | undefined {
  const path = location?.replace(/^(?:https?:)?\/\/[^/?#]*/i, "").split(/[?#]/, 1)[0];
  const segment = path?.split("/").findLast(Boolean);
  try {
    return segment && decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
