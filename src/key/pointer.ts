import { demand } from "./key-error.ts";

/** A JSON pointer (RFC 6901) as its unescaped steps. */
export type Pointer = readonly string[];

/**
 * Matches any JSON pointer except the empty pointer, which stands for the whole body. If `ignore` could list the whole
 * body, all writes to a URL would get the same content key.
 */
export const POINTER_SYNTAX = /^\/(?:[^~]|~[01])*$/;

export function parsePointer(text: string): Pointer {
  demand(POINTER_SYNTAX.test(text), `"${text}"`, 'a JSON pointer such as "/user/name"');
  return text
    .slice(1)
    .split("/")
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** Escapes a member's name for use as one step of a JSON pointer. */
export function escapeStep(name: string): string {
  return name.replaceAll("~", "~0").replaceAll("/", "~1");
}
