import { MAX_DEPTH } from "./json/scanner.ts";
import { demand, KeyError } from "./key-error.ts";
import { encoder } from "./utf8.ts";

/** The bytes that a client would send for `body`. */
export function bodyBytes(body: unknown): Uint8Array {
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
  if (body instanceof ArrayBuffer) return new Uint8Array(body);
  return encoder.encode(typeof body === "string" ? body : jsonText(body));
}

type Tagged = { readonly [Symbol.toStringTag]?: string } | undefined;

/** Works as JSON.stringify does, but writes each bigint as a JSON number with all its digits. */
function jsonText(value: unknown): string {
  // A replacer cannot return raw text. So a bigint is written as a string between two copies of a random marker, and
  // the markers and the quotes are removed afterwards.
  let mark = "";
  const markBigints = (_name: string, item: unknown): unknown => {
    if (typeof item !== "bigint") {
      // JSON.stringify writes every Set, Blob or FormData as {}, so different bodies would share one key. Such a value
      // is therefore refused.
      const kind = (item as Tagged)?.[Symbol.toStringTag];
      demand(!kind || Object.keys(item as object)[0], "body", `JSON or bytes, not ${kind}`);
      return item;
    }
    mark ||= crypto.getRandomValues(new Uint32Array(4)).join("x");
    return mark + item + mark;
  };
  try {
    const text: string = JSON.stringify(value, markBigints) ?? "";
    return mark ? text.replaceAll(`"${mark}`, "").replaceAll(`${mark}"`, "") : text;
  } catch (error) {
    if (!/^RangeError.*stack/i.test(String(error))) throw error;
    throw new KeyError("body_too_deep", `more than ${MAX_DEPTH} levels of nesting`, 0);
  }
}
