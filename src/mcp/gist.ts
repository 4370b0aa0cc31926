import { isDeepStrictEqual } from "node:util";
import { bounded } from "../adapter/payload.ts";
import { isList, itemsOf, membersOf, objectOf, stringIn } from "../json/text.ts";
import { digest } from "../util/digest.ts";
import { MAX_DEPTH, memberOf, type Parameter } from "./schema.ts";

// What is left of a call's arguments when all that a model may word otherwise on a retry is taken out.

const MAX_NAMED = 32;
const HASH_DIGITS = 8;
/** Stands for free text that the tool requires, so that a call which lacks it has another gist. */
const SOME_TEXT = '" "';

/** The arguments without free text, and without the values that equal their defaults. Both are JSON text. */
export function gistOf(json: string, parameters: Parameter | undefined): string {
  return reduce(json, parameters, 0) ?? "{}";
}

/** Hashes of the arguments of which the gist has left something out. Only these can differ in a near match. */
export function wordingOf(json: string, parameters: Parameter | undefined): Record<string, string> {
  const isReduced = ([name, value]: [string, string]): boolean =>
    reduce(value, memberOf(parameters, name), 1) !== value;
  const reduced = membersOf(json).filter(isReduced).slice(0, MAX_NAMED);
  return Object.fromEntries(reduced.map(([name, value]) => [bounded(name), hashOf(value)]));
}

/** The same for one round's inputs, where all that the host's model has sampled is free text. */
export function gistOfInputs(json: string): string {
  const given = membersOf(json).map(([name, value]) => [name, objectOf(value).has("model") ? "true" : value]);
  return gistOf(objectText(given), undefined);
}

export function hashOf(json: string): string {
  return digest([JSON.stringify(JSON.parse(json))]).slice(0, HASH_DIGITS);
}

/** Undefined if nothing is left. A value from which nothing is taken comes back as it is. */
function reduce(json: string, parameter: Parameter | undefined, depth: number): string | undefined {
  const kept = withoutFreeText(json, parameter, depth);
  const usual = parameter?.default && withoutFreeText(parameter.default, parameter, depth);
  const isUsual = kept !== undefined && usual && isDeepStrictEqual(JSON.parse(kept), JSON.parse(usual));
  return isUsual ? undefined : (kept ?? (parameter?.required ? SOME_TEXT : undefined));
}

function withoutFreeText(json: string, parameter: Parameter | undefined, depth: number): string | undefined {
  if (json.startsWith('"'))
    return !parameter?.constrained && /\s/.test(stringIn(json) ?? "") ? undefined : json;
  if (depth >= MAX_DEPTH) return json;
  const parts = isList(json) ? itemsOf(json).map((item) => ["", item]) : membersOf(json);
  const reduced = parts.map(([name, value]) => [name, reduce(value, memberOf(parameter, name), depth + 1)]);
  if (reduced.every(([, value], at) => value === parts[at][1])) return json;
  const kept = reduced.filter(([, value]) => value !== undefined) as string[][];
  if (kept.length === 0) return undefined;
  return isList(json) ? `[${kept.map(([, item]) => item).join(",")}]` : objectText(kept);
}

function objectText(members: readonly string[][]): string {
  return `{${members.map(([name, value]) => `${JSON.stringify(name)}:${value}`).join(",")}}`;
}
