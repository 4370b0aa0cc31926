import { z } from "zod";
import type { Route } from "../config/route.ts";
import type { Routes } from "../config/routes.ts";
import { matchesContent } from "../engine/policy.ts";
import { keyInputsOf, ruleOf, type TypedRequest } from "../http/rest/dry-run.ts";
import { childrenOf } from "../json/text.ts";
import { explainKey, KeyError, type KeyOptions } from "../key/index.ts";
import { escapeStep } from "../key/pointer.ts";
import type { Comparison, Difference, KeyedBody } from "./contract.ts";
import { invalid } from "./problem.ts";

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

type ComparisonRequest = z.output<typeof comparisonSchema>;

const MAX_DIFFERENCES = 20;

/**
 * The key options that can give two different bodies the same content key. In each entry, `off` is the setting that
 * turns the option off, and `says` builds the sentence that explains the option to the operator.
 */
const RULES: readonly (readonly [off: KeyOptions, says: (options: KeyOptions) => string])[] = [
  [{ nulls: "keep" }, () => "Members that are null are dropped (nulls: omit)."],
  [{ unicode: "keep" }, () => "Text is compared in Unicode's NFC (unicode: nfc)."],
  [{ numbers: "exact" }, () => "Short fractions are rounded to a double (numbers: jcs)."],
  [{ ignore: [] }, ({ ignore }) => `The route ignores ${ignore?.join(", ")}.`],
  [{ only: [] }, ({ only }) => `The route counts only ${only?.join(", ")}.`],
];

/** Computes the content keys of two bodies as their route would, and says why the keys are equal or differ. */
export async function compare(asked: ComparisonRequest, routes: Routes): Promise<Comparison> {
  const { operation, resource } = asked;
  const route = routes.find(operation, resource);
  const { protocol } = route;
  // MCP and GraphQL routes are refused. For those, the gateway computes the content key from only a part of the body.
  // This function hashes whole bodies, so it would show the wrong keys.
  if (protocol !== "http")
    throw invalid(`This route has protocol: ${protocol}. Only plain HTTP writes can be compared here.`);
  const requests = [asked.a, asked.b].map((body) => ({
    operation,
    resource,
    contentType: asked.content_type,
    body,
  }));
  const { inputs, areForms } = await keyInputsOf(requests, route);
  const keyBoth = (changes: KeyOptions): KeyedBody[] =>
    inputs.map((input) => {
      try {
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
    return { equal: false, reasons, differences: differences.slice(0, MAX_DIFFERENCES), ...found };
  }

  // The keys are equal. To find out why, each option in `RULES` is turned off in turn and the keys are computed again.
  // If the keys then differ, that option is reported as a reason.
  const allOff: KeyOptions = Object.assign({}, ...RULES.map(([off]) => off));
  const needed = RULES.filter(([off]) => !sameKey(keyBoth(off))).map(([, says]) => says(route.keyOptions));
  const reasons = needed.length > 0 ? needed : [plainReason(asked, areForms, sameKey(keyBoth(allOff)))];
  reasons.push(...(await caveatsOf(requests[0], route)));
  return { equal: true, reasons, differences: [], ...found };
}

function sameKey([a, b]: KeyedBody[]): boolean {
  return a.key !== undefined && a.key === b.key;
}

function plainReason(
  { a, b }: { a: string; b: string },
  areForms: boolean,
  equalWithoutRules: boolean,
): string {
  if (a === b) return "The bodies are the same, byte for byte.";
  if (areForms && equalWithoutRules)
    return "The forms have the same fields. Their order, their encoding and a CSRF token do not count (forms: fields).";
  return equalWithoutRules
    ? "They differ only in spelling: spacing, the order of members, escapes, or how a number is written."
    : "More than one of the route's rules leaves out what differs.";
}

/** Returns the reason, if there is one, why the gateway would send both requests even though their keys are equal. */
async function caveatsOf(request: TypedRequest, route: Route): Promise<string[]> {
  if (route.mode === "off") return ["This route is off, so both would be sent."];
  if (!matchesContent(route))
    return ["This route has window: 0, so only request ids match and both would be sent."];
  const rule = await ruleOf(request, route);
  return rule === undefined || rule === "query"
    ? []
    : [
        "The gateway takes this POST for a login or a read, so only request ids match and both would be sent.",
      ];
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

/**
 * Lists where two canonical bodies differ. They are compared as text, because parsing would round a 64-bit number. The
 * list stops at `MAX_DIFFERENCES + 1` entries: the extra entry shows that there are more differences than the limit.
 */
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
