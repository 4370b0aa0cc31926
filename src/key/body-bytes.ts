import { MAX_DEPTH } from "./json/scanner.ts";
import { KeyError } from "./key-error.ts";
import { encoder } from "./utf8.ts";

/** The bytes that a client would send for `body`. */
export function bodyBytes(body: unknown): Uint8Array {
  if (body instanceof Uint8Array) return body;
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
  if (body instanceof ArrayBuffer) return new Uint8Array(body);
  return encoder.encode(typeof body === "string" ? body : jsonText(body));
}

/** JSON.stringify, with each bigint as its digits. */
function jsonText(value: unknown): string {
  // A replacer cannot return raw text, so a bigint travels as a string behind a random mark.
  let mark = "";
  const markBigints = (_name: string, item: unknown): unknown => {
    if (typeof item !== "bigint") return item;
    mark ||= crypto.getRandomValues(new Uint32Array(4)).join("x");
    return `${mark}:${item}`;
  };
  try {
    const text: string = JSON.stringify(value, markBigints) ?? "";
    return mark ? text.replace(new RegExp(`"${mark}:(-?\\d+)"`, "g"), "$1") : text;
  } catch (error) {
    if (!(error instanceof RangeError && /stack/i.test(error.message))) throw error;
    throw new KeyError("body_too_deep", `more than ${MAX_DEPTH} levels of nesting`, 0);
  }
}
