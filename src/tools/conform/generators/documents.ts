import fc from "fast-check";
import { hazardousTree } from "./hazards.ts";
import { spellNumber } from "./numbers.ts";
import { spell, spelled } from "./spell.ts";
import { type Choose, chooser, style } from "./style.ts";
import { literal, type Member, portableTree, safeTree, scalar, type Tree } from "./tree.ts";

/** JSON that has a canonical form. */
export const jsonText: fc.Arbitrary<string> = spelled(fc.oneof(scalar, { arbitrary: safeTree, weight: 4 }));

/** An object or array in I-JSON (RFC 7493), which every implementation of RFC 8785 must accept. */
export const iJsonText: fc.Arbitrary<string> = spelled(portableTree);

/**
 * Well-formed JSON that is unsafe to canonicalise, such as an object with a repeated name, mixed with near misses that
 * are safe.
 */
export const hazardousJsonText: fc.Arbitrary<string> = spelled(hazardousTree);

/**
 * A parsed JSON value. The member names of each object stay distinct even after NFC normalisation, so the value has a
 * canonical form.
 */
export const jsonValue: fc.Arbitrary<unknown> = jsonText.map((text) => JSON.parse(text));

export interface SpellingOptions {
  /**
   * If true, the generated texts may also switch between NFC and NFD, leave out null members, or begin with a BOM.
   * These differences matter to RFC 8785, but the content key ignores them.
   */
  readonly loosely?: boolean;
}

/** Generates different JSON texts for one value. They vary in member order, white space, escapes and number format. */
export function spellingOf(value: unknown, { loosely = false }: SpellingOptions = {}): fc.Arbitrary<string> {
  return style.map((choices) => {
    const choose = chooser(choices);
    return (loosely ? choose(["", "\u{feff}"]) : "") + spell(treeOf(value, choose, loosely), choose);
  });
}

function treeOf(value: unknown, choose: Choose, loosely: boolean): Tree {
  const respell = (text: string): string => (loosely ? text.normalize(choose(["NFC", "NFD"])) : text);
  if (typeof value === "string") return respell(value);
  if (typeof value === "number") return literal(spellNumber(value, choose));
  if (value === null || typeof value !== "object") return literal(String(value));
  if (Array.isArray(value)) return value.map((item) => treeOf(item, choose, loosely));

  const members: Member[] = [];
  for (const [name, member] of Object.entries(value)) {
    if (loosely && member === null && choose([false, true])) continue;
    const place = choose([members.length, ...members.keys()]);
    members.splice(place, 0, [respell(name), treeOf(member, choose, loosely)]);
  }
  return { members };
}
