import { createScanner } from "jsonc-parser";

// Takes JSON apart one level at a time, and puts it together again. Values stay text, so that no number
// is rounded. All of this expects well-formed JSON.

/** The members of an object, each value as JSON text. */
export type RawObject = Map<string, string>;

/** The members in their order, repeated names included. None, unless the value is an object. */
export function membersOf(json: string | undefined): [name: string, json: string][] {
  const parts = partsOf(json, "{");
  return parts.flatMap((part, at): [string, string][] =>
    at % 2 === 0 ? [[JSON.parse(part), parts[at + 1]]] : [],
  );
}

export function objectOf(json: string | undefined): RawObject {
  return new Map(membersOf(json));
}

export function itemsOf(json: string | undefined): string[] {
  return partsOf(json, "[");
}

export function isList(json: string): boolean {
  return /^\s*\[/.test(json);
}

/** Undefined unless the value is a string. */
export function stringIn(json: string | undefined): string | undefined {
  return json?.startsWith('"') ? (JSON.parse(json) as string) : undefined;
}

export function present(json: string | undefined): string | undefined {
  return json === "null" ? undefined : json;
}

/** Members that are undefined are left out. */
export function jsonOf(members: Iterable<readonly [name: string, json: string | undefined]>): string {
  const given = [...members].filter(([, json]) => json !== undefined);
  return `{${given.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
}

/** The texts between the commas and colons of the outermost object or array. */
function partsOf(json: string | undefined, opening: string): string[] {
  if (!json?.trimStart().startsWith(opening)) return [];
  const scanner = createScanner(json, true);
  const parts: string[] = [];
  let start = json.indexOf(opening) + 1;
  let depth = 0;
  do {
    scanner.scan();
    const at = scanner.getTokenOffset();
    const token = json[at];
    if (depth === 1 && ",:]}".includes(token)) {
      parts.push(json.slice(start, at).trim());
      start = at + 1;
    }
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
  } while (depth > 0 && scanner.getTokenOffset() < json.length);
  return parts[0] === "" ? [] : parts;
}
