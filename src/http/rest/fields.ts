import type { Field } from "../../flow/content.ts";
import { textOf } from "../../flow/payload.ts";
import { scalarsOf } from "../../json/text.ts";
import { type Form, MULTIPART, URL_ENCODED } from "./form.ts";

/**
 * A larger body is not searched for login fields, payments or the names of records. The limit is high enough for a
 * login with a SAML assertion.
 */
export const MAX_SEARCHED_BYTES = 256 * 1024;
/**
 * A body with more values than this is not searched for login or payment fields. No real login or payment is that
 * large. Objects and lists count as values too.
 */
const MAX_VALUES = 500;

/**
 * Returns the strings and numbers in a body, each under its own member's name, such as `token` for `card.token`. Of a
 * very large or deep JSON body, only the first and shallowest values are returned.
 */
export function firstFieldsIn(body: Uint8Array, type: string, form: Form | undefined): Field[] {
  const source = sourceOf(body, type, form);
  return typeof source === "string" ? scalarsOf(source) : (source ?? []);
}

/**
 * Returns every value in a body under its dotted path, such as `card.token`. Returns undefined if the body cannot be
 * read or has too many values, because its contents are then unknown.
 */
export function allFieldsIn(body: Uint8Array, type: string, form: Form | undefined): Field[] | undefined {
  const source = body.length === 0 ? [] : sourceOf(body, type, form);
  if (typeof source !== "string") return source;
  const values: [name: string, value: unknown][] = [];
  try {
    values.push(["", JSON.parse(source)]);
  } catch {
    return undefined;
  }
  const fields: Field[] = [];
  for (const [name, value] of values) {
    if (typeof value !== "object") fields.push({ name, value: String(value) });
    else
      for (const [key, member] of Object.entries(value ?? {})) {
        const path = Array.isArray(value) ? name : name === "" ? key : `${name}.${key}`;
        if (values.push([path, member]) > MAX_VALUES) return undefined;
      }
  }
  return fields;
}

export function pairsIn(query: string): Field[] {
  return Array.from(new URLSearchParams(query), ([name, value]) => ({ name, value }));
}

/** Returns the body as JSON text or as the pairs of a URL-encoded form, or undefined if it is neither. */
function sourceOf(body: Uint8Array, type: string, form: Form | undefined): string | Field[] | undefined {
  if (form || type === MULTIPART) return form?.json;
  if (body.length > MAX_SEARCHED_BYTES) return undefined;
  const text = textOf(body);
  // JSON is recognised by its first character and not by the media type. By default, curl labels a JSON body as a form,
  // and fetch labels it as plain text.
  return /^\s*[[{]/.test(text) ? text.trim() : type === URL_ENCODED ? pairsIn(text) : undefined;
}
