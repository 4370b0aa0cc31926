import { z } from "zod";
import type { Route, Routes } from "../config/routes.ts";
import { matchesContent } from "../engine/policy.ts";
import { childrenOf } from "../json/text.ts";
import { explainKey, KeyError, type KeyOptions } from "../key/index.ts";
import { mediaType } from "../key/media-type.ts";
import { pathOf } from "../key/path.ts";
import { escapeStep } from "../key/pointer.ts";
import type { Comparison, Difference, KeyedBody } from "./contract.ts";
import { invalid } from "./rejection.ts";

const METHOD_ERROR = "use POST, PUT, PATCH or DELETE";
const body = z.string("use the body's text, as a string");

export const comparisonSchema = z.strictObject({
  operation: z
    .string(METHOD_ERROR)
    .trim()
    .toUpperCase()
    .regex(/^(POST|PUT|PATCH|DELETE)$/, METHOD_ERROR)
    .default("POST"),
  resource: z.string().trim().startsWith("/", "start it with a slash, as in /orders").default("/"),
  content_type: z.string().trim().default("application/json"),
  a: body,
  b: body,
});

type Asked = z.output<typeof comparisonSchema>;

const MAX_DIFFERENCES = 20;
const FORM_TYPES = ["application/x-www-form-urlencoded", "multipart/form-data"];

/** Each rule that can make two bodies one, as the options that turn it off. */
const RULES: readonly (readonly [off: KeyOptions, says: (options: KeyOptions) => string])[] = [
  [{ nulls: "keep" }, () => "Members that are null are dropped (nulls: omit)."],
  [{ unicode: "keep" }, () => "Text is compared in Unicode's NFC (unicode: nfc)."],
  [{ numbers: "exact" }, () => "Short fractions are rounded to a double (numbers: jcs)."],
  [{ ignore: [] }, ({ ignore }) => `The route ignores ${ignore?.join(", ")}.`],
  [{ only: [] }, ({ only }) => `The route counts only ${only?.join(", ")}.`],
];

/** Keys two bodies as their route would, and says why the keys are equal or differ. */
export function compare(asked: Asked, routes: Routes): Comparison {
  const { operation, resource, content_type: contentType } = asked;
  const route = routes.find(operation, resource);
  const { protocol } = route;
  // Keys of the whole bodies would not be the gateway's, and might differ where its own are equal.
  if (protocol !== "http")
    throw invalid(`This route has protocol: ${protocol}. Only plain HTTP writes can be compared here.`);
  const keyBoth = (changes: KeyOptions): KeyedBody[] =>
    [asked.a, asked.b].map((body) => {
      try {
        const input = { operation, resource, contentType, body };
        const { key, canonical, why } = explainKey(input, { ...route.keyOptions, ...changes });
        return { key, canonical, why };
      } catch (error) {
        if (!(error instanceof KeyError)) throw error;
        return { error: error.message };
      }
    });

  const [a, b] = keyBoth({});
  const found = { route: route.name ?? null, a, b };
  if (!sameKey([a, b])) {
    const differences = a.canonical && b.canonical ? differencesOf(a.canonical, b.canonical) : [];
    const reasons = differences.length > 0 ? [summaryOf(differences)] : whyNotJson(a, b);
    if (a.key && b.key && differences.length === 0)
      differences.push({ pointer: "", a: JSON.stringify(asked.a), b: JSON.stringify(asked.b) });
    reasons.push(...unappliedOptions(asked, route, false));
    return { equal: false, reasons, differences: differences.slice(0, MAX_DIFFERENCES), ...found };
  }

  // A rule is a reason if the keys part without it.
  const allOff: KeyOptions = Object.assign({}, ...RULES.map(([off]) => off));
  const needed = RULES.filter(([off]) => !sameKey(keyBoth(off))).map(([, says]) => says(route.keyOptions));
  const reasons = needed.length > 0 ? needed : [plainReason(asked, sameKey(keyBoth(allOff)))];
  reasons.push(...caveatsOf(route), ...unappliedOptions(asked, route, true));
  return { equal: true, reasons, differences: [], ...found };
}

/** The protocol applies these before a body is keyed, and this comparison has only the key. */
function unappliedOptions({ resource, content_type }: Asked, route: Route, equal: boolean): string[] {
  const query = new URLSearchParams(resource.slice(pathOf(resource).length));
  const ignored = route.ignoreQuery.filter((name) => query.has(name));
  const byFields = route.forms === "fields" && FORM_TYPES.includes(mediaType(content_type));
  const notes: string[] = [];
  if (byFields && !equal)
    notes.push(
      "The route's forms: fields is not applied here. The gateway takes these for the same write if their fields are equal.",
    );
  if (ignored.length > 0)
    notes.push(
      `The route's ignoreQuery is not applied here. Take ${ignored.join(", ")} out of the path to see the gateway's keys.`,
    );
  return notes;
}

function sameKey([a, b]: KeyedBody[]): boolean {
  return a.key !== undefined && a.key === b.key;
}

function plainReason({ a, b }: { a: string; b: string }, equalWithoutRules: boolean): string {
  if (a === b) return "The bodies are the same, byte for byte.";
  return equalWithoutRules
    ? "They differ only in spelling: spacing, the order of members, escapes, or how a number is written."
    : "More than one of the route's rules leaves out what differs.";
}

function caveatsOf(route: Route): string[] {
  if (route.mode === "off") return ["This route is off, so both would be sent."];
  return matchesContent(route)
    ? []
    : ["This route has window: 0, so only request ids match and both would be sent."];
}

function summaryOf({ length }: Difference[]): string {
  if (length > MAX_DIFFERENCES)
    return `The canonical forms differ in many places. Here are the first ${MAX_DIFFERENCES}.`;
  return `The canonical forms differ in ${length === 1 ? "one place" : `${length} places`}.`;
}

function whyNotJson(a: KeyedBody, b: KeyedBody): string[] {
  return Object.entries({ A: a, B: b }).flatMap(([name, { error, why }]) => {
    if (error) return `${name} has no key, and would be refused: ${error}.`;
    return why ? `${name} is compared byte for byte, because ${why}.` : [];
  });
}

/** It compares text, not parsed values, because those would round a 64-bit number. It stops one past the limit. */
function differencesOf(a: string, b: string): Difference[] {
  const differences: Difference[] = [];
  const walk = (pointer: string, left: string | undefined, right: string | undefined): void => {
    if (left === right || differences.length > MAX_DIFFERENCES) return;
    if (!left || !right || left[0] !== right[0] || !"[{".includes(left[0])) {
      differences.push({ pointer, a: left ?? null, b: right ?? null });
      return;
    }
    const [lefts, rights] = [childrenOf(left), childrenOf(right)];
    for (const step of new Set([...lefts.keys(), ...rights.keys()]))
      walk(`${pointer}/${escapeStep(step)}`, lefts.get(step), rights.get(step));
  };
  walk("", a, b);
  return differences;
}
