import type { Pointer } from "../key/pointer.ts";

// This file reads and edits JSON as text, one level at a time, so that numbers and strings keep their exact spelling.

/** Members to put into an object, each value as JSON text. Those that are undefined are left out. */
export type RawMembers = Readonly<Record<string, string | undefined>>;

/** The position of a name or a value in a JSON text, including the whitespace around it. */
type Span = readonly [start: number, end: number];

/** Returns an object's members in their order, repeated names included. Any other value has no members. */
export function membersOf(json = ""): [name: string, json: string][] {
  const parts = partsOf(json, "{");
  const members: [string, string][] = [];
  for (let at = 1; at < parts.length; at += 2) members.push([JSON.parse(parts[at - 1]), parts[at]]);
  return members;
}

/** Returns an object's members by name. If a name is repeated, its last value counts, as in JSON.parse. */
export function objectOf(json: string | undefined): Map<string, string> {
  return new Map(membersOf(json));
}

export function itemsOf(json = ""): string[] {
  return partsOf(json, "[");
}

/** Returns an object's members by name, or an array's items by index, as a JSON pointer would address them. */
export function childrenOf(json = ""): Map<string, string> {
  return isList(json) ? new Map(itemsOf(json).map((item, at) => [String(at), item])) : objectOf(json);
}

/** Returns the text of the value at a pointer. If the JSON was truncated, its last value may be incomplete. */
export function valueAt(json: string, pointer: Pointer): string | undefined {
  return pointer.reduce<string | undefined>((parent, step) => childrenOf(parent).get(step), json);
}

/** Removes the whitespace between tokens, which also puts the JSON on one line. */
export function compacted(json: string): string {
  return json.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g, "$1");
}

export function isList(json: string): boolean {
  return /^\s*\[/.test(json);
}

/** Returns the string that a JSON text encodes, or undefined for any other kind of value. */
export function stringIn(json: string | undefined): string | undefined {
  return json?.startsWith('"') ? (JSON.parse(json) as string) : undefined;
}

/** Converts JSON to plain text: a string loses its quotes and escapes, and any other value stays as it is. */
export function plainText(json: string): string {
  return stringIn(json) ?? json;
}

export function present(json: string | undefined): string | undefined {
  return json === "null" ? undefined : json;
}

/**
 * Adds `members` to a JSON object, overwriting existing members of the same name. If `json` is not an object, `{}` is
 * used instead.
 */
export function withMembers(json: string | undefined, members: RawMembers): string {
  let object = json?.trimStart().startsWith("{") ? json : "{}";
  const spans = spansOf(object, "{");
  const missing = new Map(Object.entries(members));
  for (let at = spans.length - 1; at > 0; at -= 2) {
    const name = JSON.parse(object.slice(...spans[at - 1])) as string;
    const value = missing.get(name);
    if (value !== undefined) object = object.slice(0, spans[at][0]) + value + object.slice(spans[at][1]);
    missing.delete(name);
  }
  return withNewMembers(object, Object.fromEntries(missing));
}

/**
 * Appends members to a JSON object without parsing it. The object must not have any of their names yet, or it will have
 * them twice.
 */
export function withNewMembers(object: string, members: RawMembers): string {
  // New members go right after the last one, so that an indented object's closing brace stays on its own line.
  let end = object.lastIndexOf("}");
  while (object[end - 1] <= " ") end--;
  let added = "";
  for (const [name, value] of Object.entries(members))
    if (value !== undefined) added += `,${JSON.stringify(name)}:${value}`;
  return object.slice(0, end) + (object[end - 1] === "{" ? added.slice(1) : added) + object.slice(end);
}

function partsOf(json: string, opening: string): string[] {
  return spansOf(json, opening).map((span) => json.slice(...span).trim());
}

/**
 * Returns the position of each item of the outermost array, or of each name and value of the outermost object. A
 * library tokenizer would be too slow: it decodes every nested string, which takes seconds for a large body.
 */
function spansOf(json: string, opening: string): Span[] {
  if (!json.trimStart().startsWith(opening)) return [];
  const spans: Span[] = [];
  let start = json.indexOf(opening) + 1;
  let depth = 1;
  for (let at = start; depth > 0 && at < json.length; at++) {
    const character = json[at];
    if (character === '"') at = endOfString(json, at);
    else if (character === "{" || character === "[") depth++;
    else if (character === "}" || character === "]") depth--;
    if (depth === 0 || (depth === 1 && (character === "," || character === ":"))) {
      spans.push([start, at]);
      start = at + 1;
    }
  }
  if (depth > 0) spans.push([start, json.length]);
  return spans.length === 1 && json.slice(...spans[0]).trim() === "" ? [] : spans;
}

function endOfString(json: string, opening: number): number {
  let at = opening + 1;
  while (at < json.length && json[at] !== '"') at += json[at] === "\\" ? 2 : 1;
  return at;
}

/** Limits the work that `scalarsOf` does on a large body. Ordinary bodies have fewer values. */
const MAX_SCALARS = 1000;
const MAX_SCALAR_DEPTH = 6;

/**
 * Lists the strings and numbers in a JSON text, shallowest first, each with the name of the member that holds it. In a
 * very large or deeply nested text, it stops at the limits above.
 */
export function scalarsOf(json = ""): { name: string; value: string }[] {
  const scalars: { name: string; value: string }[] = [];
  let level: [name: string, json: string][] = [["", json.trim()]];
  try {
    for (let depth = 0; depth <= MAX_SCALAR_DEPTH && scalars.length < MAX_SCALARS; depth++) {
      for (const [name, value] of level)
        if (/^["\d-]/.test(value)) scalars.push({ name, value: plainText(value) });
      level = level
        .flatMap(([name, value]) =>
          isList(value) ? itemsOf(value).map((item): [string, string] => [name, item]) : membersOf(value),
        )
        .slice(0, MAX_SCALARS);
    }
  } catch {
    // The text is not valid JSON, so only the values that were found so far are returned.
  }
  return scalars;
}
