import { bodyBytes } from "./body-bytes.ts";
import { OPEN_BRACE } from "./json/ascii.ts";
import { canonicalJson } from "./json/canonical-json.ts";
import type { StringVisitor } from "./json/scanner.ts";
import { demand, KeyError } from "./key-error.ts";
import { boundaryOf, isJson, mediaType } from "./media-type.ts";
import { withoutBoundary } from "./multipart.ts";
import { type KeyOptions, resolveRules } from "./options.ts";
import { normalizeResource } from "./resource.ts";
import { sha256Hex } from "./sha256.ts";
import { decoder, encoder } from "./utf8.ts";

export interface KeyInput {
  /** The HTTP method. */
  readonly operation: string;
  /** The path and query. */
  readonly resource: string;
  /** The body, as the bytes or the string that will be sent. Any other value is keyed as its JSON. */
  readonly body?: unknown;
  /** The request's Content-Type. Default: `application/json`. */
  readonly contentType?: string;
}

export interface Explanation {
  readonly key: string;
  readonly operation: string;
  readonly resource: string;
  /** How the body was keyed: `json` for canonical JSON, or else `bytes:` followed by the media type. */
  readonly form: string;
  /** The body's canonical JSON. It is set only if `form` is `json`. */
  readonly canonical?: string;
  /** Why the body was keyed as raw bytes. It is set only if `form` is not `json`. */
  readonly why?: string;
}

interface Preimage {
  readonly operation: string;
  readonly resource: string;
  readonly form: string;
  readonly why?: string;
  /** The bytes that are hashed. They may be in a shared buffer, which is overwritten when the next key is computed. */
  readonly bytes: Uint8Array;
  /**
   * The offset in `bytes` at which the body starts. The bytes before it hold the key's version, `operation`, `resource`
   * and `form`.
   */
  readonly start: number;
}

export const KEY_VERSION = "wg1";
export const KEY_SYNTAX = /^wg1:[0-9a-f]{64}$/;

/** Returns the text that is hashed in front of the body. */
export function headOf(operation: string, resource: string, form: string): string {
  return `${KEY_VERSION}\n${operation}\n${resource}\n${form}\n`;
}

/**
 * Returns a request's content key, as `spec/key.md` defines it. The formatting of a JSON body does not change the key.
 */
export function contentKey(input: KeyInput, options: KeyOptions = {}): string {
  return keyOf(preimageOf(input, options));
}

/** Returns a request's content key together with the parts that were hashed, to show why two keys differ. */
export function explainKey(input: KeyInput, options: KeyOptions = {}): Explanation {
  const preimage = preimageOf(input, options);
  const { why, bytes, start, ...head } = preimage;
  const detail = why ? { why } : { canonical: decoder.decode(bytes.subarray(start)) };
  return { key: keyOf(preimage), ...head, ...detail };
}

export interface Fingerprint {
  readonly key: string;
  readonly resource: string;
  /** True if the body is empty, or its canonical form is `{}`. */
  readonly blank: boolean;
}

/** Returns a request's content key together with its normalised resource, and whether its body is blank. */
export function fingerprint(input: KeyInput, options: KeyOptions, visitor?: StringVisitor): Fingerprint {
  const preimage = preimageOf(input, options, visitor);
  const { resource, form, bytes, start } = preimage;
  const size = bytes.length - start;
  const blank = size === 0 || (form === "json" && size === 2 && bytes[start] === OPEN_BRACE);
  return { key: keyOf(preimage), resource, blank };
}

function keyOf(preimage: Preimage): string {
  return `${KEY_VERSION}:${sha256Hex(preimage.bytes)}`;
}

function preimageOf(input: KeyInput, options: KeyOptions, visitor?: StringVisitor): Preimage {
  for (const name of ["operation", "resource"] as const)
    demand(typeof input?.[name] === "string", name, "a string");
  const operation = input.operation.toUpperCase();
  const resource = normalizeResource(input.resource);
  const rules = resolveRules(operation, options);
  const body = bodyBytes(input.body);
  const contentType = input.contentType ?? "application/json";
  const type = body.length === 0 ? "" : mediaType(contentType);

  const asBytes = (cause: string): Preimage => {
    const boundary = type.startsWith("multipart/") && boundaryOf(contentType);
    const payload = boundary ? withoutBoundary(body, boundary) : body;
    const why = boundary ? `${cause}; its multipart boundary is left out` : cause;
    const form = `bytes:${type}`;
    const head = encoder.encode(headOf(operation, resource, form));
    const bytes = new Uint8Array(head.length + payload.length);
    bytes.set(head);
    bytes.set(payload, head.length);
    return { operation, resource, form, why, bytes, start: head.length };
  };

  if (body.length === 0) return asBytes("the body is empty");
  if (!isJson(type)) return asBytes("the media type is not JSON");
  try {
    const json = canonicalJson(body, rules, headOf(operation, resource, "json"), visitor);
    if (json.unsafe !== undefined) return asBytes(`it has no safe canonical form: ${json.unsafe}`);
    return { operation, resource, form: "json", bytes: json.bytes, start: json.start };
  } catch (error) {
    const invalid = error instanceof KeyError && error.code === "invalid_json";
    if (invalid && rules.forwardInvalid) return asBytes(`it is not valid JSON: ${error.message}`);
    throw error;
  }
}
