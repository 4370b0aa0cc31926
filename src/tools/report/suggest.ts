import { matches, type RoutePattern } from "../../config/route-pattern.ts";
import { subjectOfLogin } from "../../http/rest/recognize.ts";
import { verbOf } from "../../http/rest/verbs.ts";
import { segmentsOf } from "../../key/path.ts";
import { type DraftLine, type DraftRoute, isWildcard, patternOf, yamlOf } from "../routes/draft.ts";
import { adviceFor } from "./advice.ts";
import type { Findings } from "./inventory.ts";
import type { ReportRow } from "./rows.ts";
import { ID } from "./shapes.ts";
import { Tally } from "./tally.ts";
import { counted } from "./words.ts";

const HEADING = [
  "Suggested by writegate report. Add it to your settings, or try it with",
  "  writegate serve --upstream URL --config THIS-FILE",
  "No active line weakens the defaults. The others are questions for someone who knows the API.",
];

const ENFORCE: DraftLine = { option: "mode", value: "enforce", reason: "also if your defaults observe" };

/**
 * The tool names that the MCP specification allows. Any other name must have been made up by a caller, so no settings
 * are suggested for it.
 */
const TOOL_NAME = /^(?!__proto__$)[\w./-]{1,128}$/;

/**
 * A route in the suggested settings. Its pattern may cover several rows of the report, such as the tools of one MCP
 * endpoint, so its options must suit all of them.
 */
interface SuggestedRoute {
  readonly pattern: RoutePattern;
  readonly rows: ReportRow[];
}

/**
 * Returns the suggested settings file. A route is listed if it had duplicates, needs an option, or serves MCP or
 * GraphQL.
 */
export function suggestedSettings({ rows, rowsOfNoWrites, total }: Findings): string {
  if (rows.length === 0) return yamlOf({ heading: HEADING, routes: [] });
  const candidates = candidatesIn([...new Set([...rows, ...rowsOfNoWrites])]);
  const listed = new Set(
    candidates.filter((each) => each.rows.some((row) => row.protocol || isNotable(row))),
  );
  const routes = [...listed].map(routeFor);
  const wide = routes.filter(({ pattern }) => pattern.method === "*" || pattern.segments.some(isWildcard));
  const shielded = candidates
    .filter((each) => !listed.has(each))
    .filter(({ pattern }) => wide.some((route) => matches(route.pattern, pattern.method, pattern.segments)))
    .map(({ pattern }) => ({ pattern, reason: "keeps this route out of a wider one below", lines: [] }));
  return yamlOf({ heading: HEADING, lines: generalLines(total), routes: [...routes, ...shielded] });
}

function generalLines({ symptoms }: Tally): DraftLine[] {
  const reason = "Does the API need its caller's Host? It got that while it was observed";
  return symptoms.has("callersHost")
    ? [{ option: "preserveHost", value: true, reason, tentative: true }]
    : [];
}

function candidatesIn(rows: readonly ReportRow[]): SuggestedRoute[] {
  const byMatch = new Map<string, SuggestedRoute>();
  for (const row of rows) {
    const pattern = patternFor(row);
    if (pattern && !byMatch.get(pattern.name)?.rows.push(row))
      byMatch.set(pattern.name, { pattern, rows: [row] });
  }
  return [...byMatch.values()];
}

/**
 * Returns the `match` to suggest for a row, or undefined if the row's path would act as a wildcard in a `match`. Paths
 * come from callers, so without this check a single POST to `/*` would produce a suggestion that covers every route.
 */
function patternFor({ match, configured }: ReportRow): RoutePattern | undefined {
  if (match === undefined) return undefined;
  if (configured) return patternOf(match);
  // The report may show a path with a suffix after the id, as in `/jobs/:id:run` or `/jobs/:id.json`. In a route's
  // `match` setting, a parameter always covers a whole segment. So both paths become `/jobs/:id`.
  const whole = match.replace(/\/:id[:.][^/]*/g, `/${ID}`);
  const pattern = patternOf(whole.replace(/[{}#]/g, encodeURIComponent));
  const spelled = segmentsOf(whole.slice(whole.indexOf("/")));
  const literal = pattern?.segments.every((segment, at) => spelled[at] === ID || !isWildcard(segment));
  return literal && pattern?.method !== "*" ? pattern : undefined;
}

function isNotable({ tally }: ReportRow): boolean {
  return tally.counts.duplicates > 0 || adviceFor(tally).length > 0;
}

function routeFor({ pattern, rows }: SuggestedRoute): DraftRoute {
  const tally = rows.reduce((sum, row) => sum.absorb(row.tally), new Tally());
  const reason = summaryOf(tally);
  const protocol = rows.find((row) => row.protocol)?.protocol;
  if (protocol === undefined) {
    // `mode: enforce` is not suggested if the route may be a login or a query. That setting would make the gateway
    // treat the route's requests as writes, and so stop a harmless second login or query as a duplicate.
    const mayBeNoWrite = tally.rules.size > 0 || rows.some(namesNoWrite);
    const lines = mayBeNoWrite ? [] : [ENFORCE];
    return { pattern, reason, lines: [...lines, ...adviceFor(tally)] };
  }

  const speaks = { option: "protocol", value: protocol, reason: "as in the journal" };
  const linesFor = (own: Tally): DraftLine[] => [ENFORCE, ...adviceFor(own)];
  if (protocol === "graphql") return { pattern, reason, lines: [speaks, ...linesFor(tally)] };
  const isTool = ({ action = "" }: ReportRow): boolean => TOOL_NAME.test(action);
  const tools = rows
    .filter((row) => isTool(row) && isNotable(row))
    .map((row) => ({ name: row.action as string, reason: summaryOf(row.tally), lines: linesFor(row.tally) }));
  return { pattern, reason, lines: [speaks], tools };
}

function namesNoWrite({ match }: ReportRow): boolean {
  const verb = match?.startsWith("POST ") ? verbOf(match.slice("POST ".length)) : undefined;
  return verb !== undefined && (verb.readRule ?? subjectOfLogin(verb)) !== undefined;
}

function summaryOf({ counts }: Tally): string {
  return `${counted(counts.writes, "write")}, ${counted(counts.duplicates, "duplicate")}`;
}
