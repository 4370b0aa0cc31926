import { isDeepStrictEqual } from "node:util";
import type { CallFacts } from "../engine/record.ts";
import { bounded } from "../flow/payload.ts";
import { isList, itemsOf, membersOf, objectOf, stringIn } from "../json/text.ts";
import { digest } from "../util/digest.ts";
import { MAX_DEPTH, memberOf, type Parameter } from "./schema.ts";

// This file normalises a tool call's arguments, so that alike or similar calls can be found by comparing text. The
// arguments are always passed as JSON text.

const MAX_NAMED = 32;
const HASH_DIGITS = 8;
/**
 * Stands in for the text of a required argument when that text is ignored. If the argument were dropped instead, a
 * valid call would match an invalid one that lacks the argument.
 */
const SOME_TEXT = '" "';
const EXPLANATION = /^(reason|reasoning|rationale|justification|explanation)$/i;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

/**
 * Returns the arguments with three things removed that do not change the action: explanations such as `reason`, default
 * values, and quotes around numbers. Two calls are alike if this function returns the same text for both.
 */
export function alikeForm(json: string, parameters: Parameter | undefined): string {
  const whole = normalized(json, parameters, 0);
  const members = membersOf(whole);
  // If every argument is an explanation, as in a tool that only records `reasoning`, none is removed. Otherwise all
  // calls to that tool would be alike.
  if (members.every(([name]) => EXPLANATION.test(name))) return whole;
  return objectText(
    members.flatMap(([name, value]) => {
      if (!EXPLANATION.test(name)) return [[name, value]];
      return memberOf(parameters, name)?.required ? [[name, SOME_TEXT]] : [];
    }),
  );
}

/**
 * Takes the result of `alikeForm`, and removes all free text: strings that contain whitespace, unless the schema
 * constrains them. Two calls are similar if this form is equal.
 */
export function similarForm(alike: string, parameters: Parameter | undefined): string {
  return reduce(alike, parameters, 0) ?? "{}";
}

/**
 * Returns a hash of each free-text argument, and of any other argument that may differ between alike or similar calls.
 * By comparing two calls' hashes, a refusal can name the arguments that changed.
 */
export function wordingOf(json: string, parameters: Parameter | undefined): Record<string, string> {
  const mayDiffer = ([name, value]: [string, string]): boolean => {
    const parameter = memberOf(parameters, name);
    return EXPLANATION.test(name) || reduce(normalized(value, parameter, 1), parameter, 1) !== value;
  };
  const named = membersOf(json).filter(mayDiffer).slice(0, MAX_NAMED);
  return Object.fromEntries(named.map(([name, value]) => [bounded(name), hashOf(value)]));
}

/** The names of the arguments in which two alike or similar calls differ. */
export function differences(first: CallFacts | undefined, second: CallFacts | undefined): string[] {
  const [a, b] = [first, second].map((call) => new Map(Object.entries(call?.wording ?? {})));
  return [...new Set([...b.keys(), ...a.keys()])].filter((name) => a.get(name) !== b.get(name));
}

/**
 * Removes free text from `inputResponses`, a client's replies to a server's questions, so that calls can be compared
 * for similarity. If a model wrote a reply (MCP's "sampling"), all of that reply's content is ignored.
 */
export function similarInputs(json: string): string {
  const given = membersOf(json).map(([name, value]) => [name, objectOf(value).has("model") ? "true" : value]);
  return similarForm(objectText(given), undefined);
}

export function hashOf(json: string): string {
  return digest([JSON.stringify(JSON.parse(json))]).slice(0, HASH_DIGITS);
}

/**
 * Takes the quotes off numbers, and leaves out members that equal their default. A value that needs neither change is
 * returned as the same text.
 */
function normalized(json: string, parameter: Parameter | undefined, depth: number): string {
  if (parameter === undefined) return json;
  const text = parameter.numeric ? stringIn(json) : undefined;
  if (text !== undefined) return NUMBER.test(text) ? text : json;
  if (depth >= MAX_DEPTH) return json;
  if (isList(json)) {
    const items = itemsOf(json);
    const plain = items.map((item) => normalized(item, parameter.rest, depth + 1));
    return plain.every((item, at) => item === items[at]) ? json : `[${plain.join(",")}]`;
  }
  const members = membersOf(json);
  const named = new Map(parameter.members);
  const kept = members.flatMap(([name, value]) => {
    const own = named.get(name);
    const plain = normalized(value, own ?? parameter.rest, depth + 1);
    const isDefault = own?.default !== undefined && areEqual(plain, normalized(own.default, own, depth + 1));
    return isDefault ? [] : [[name, plain]];
  });
  return isDeepStrictEqual(kept, members) ? json : objectText(kept);
}

function areEqual(json: string, other: string): boolean {
  return isDeepStrictEqual(JSON.parse(json), JSON.parse(other));
}

/**
 * Removes free text from a JSON value, down to `MAX_DEPTH`. Returns what remains, or undefined if the whole value
 * should be left out. A required value that held only free text becomes `SOME_TEXT`.
 */
function reduce(json: string, parameter: Parameter | undefined, depth: number): string | undefined {
  const kept = withoutFreeText(json, parameter, depth);
  // Passing an argument's default is the same as omitting the argument, so such a value is left out. The value and the
  // default are compared without their free text.
  const usual = parameter?.default && withoutFreeText(parameter.default, parameter, depth);
  const isUsual = kept !== undefined && usual && areEqual(kept, usual);
  return isUsual ? undefined : (kept ?? (parameter?.required ? SOME_TEXT : undefined));
}

function withoutFreeText(json: string, parameter: Parameter | undefined, depth: number): string | undefined {
  if (json.startsWith('"'))
    return !parameter?.constrained && /\s/.test(stringIn(json) ?? "") ? undefined : json;
  if (depth >= MAX_DEPTH) return json;
  const parts = isList(json) ? itemsOf(json).map((item) => ["", item]) : membersOf(json);
  const reduced = parts.map(([name, value]) => [name, reduce(value, memberOf(parameter, name), depth + 1)]);
  // If nothing was removed, the text must be returned unchanged, because callers compare texts to detect a removal.
  if (reduced.every(([, value], at) => value === parts[at][1])) return json;
  const kept = reduced.filter(([, value]) => value !== undefined) as string[][];
  if (kept.length === 0) return undefined;
  return isList(json) ? `[${kept.map(([, item]) => item).join(",")}]` : objectText(kept);
}

function objectText(members: readonly string[][]): string {
  return `{${members.map(([name, value]) => `${JSON.stringify(name)}:${value}`).join(",")}}`;
}
