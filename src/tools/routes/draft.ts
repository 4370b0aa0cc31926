import { stringify } from "yaml";
import { type RoutePattern, routePattern } from "../../config/route-pattern.ts";
import { printable } from "../../journal/terminal.ts";

export type Value = string | number | boolean | readonly Value[] | { readonly [name: string]: Value };

/** One line of a drafted settings file. */
export interface DraftLine {
  readonly option: string;
  readonly value: Value;
  readonly reason: string;
  /** True if only someone who knows the API can tell whether the line is right. Such a line is written as a comment. */
  readonly tentative?: boolean;
}

export interface DraftRoute {
  readonly pattern: RoutePattern;
  readonly reason: string;
  readonly lines: readonly DraftLine[];
  readonly tools?: readonly { name: string; reason: string; lines: readonly DraftLine[] }[];
}

export interface RoutesDraft {
  readonly heading: readonly string[];
  readonly lines?: readonly DraftLine[];
  readonly routes: readonly DraftRoute[];
}

type YamlRow = readonly [code: string, reason: string];

/**
 * A line of YAML may end in a `#` comment that gives its reason. These comments are aligned, but no further right than
 * this column, so that one long line cannot push them all off the screen.
 */
const MAX_REASON_COLUMN = 44;

/**
 * Writes a draft as YAML, with a reason beside each line. All text is escaped, so none of it can inject another line.
 */
export function yamlOf({ heading, lines = [], routes }: RoutesDraft): string {
  const rows: YamlRow[] = [
    ...rowsOf(lines, ""),
    [routes.length > 0 ? "routes:" : "routes: []", ""],
    ...routes.toSorted((a, b) => narrowerFirst(a.pattern, b.pattern)).flatMap(rowsOfRoute),
  ];
  const widest = rows.reduce((width, [code]) => Math.max(width, code.length), 0);
  const column = Math.min(widest, MAX_REASON_COLUMN);
  const body = rows.map(([code, reason]) => (reason ? `${code.padEnd(column)} # ${reason}` : code));
  return `${[...heading.map((text) => `# ${text}`), ...body].map(printable).join("\n")}\n`;
}

/** Parses a route's `match`. Returns undefined if it would be invalid in a settings file. */
export function patternOf(match: string): RoutePattern | undefined {
  return routePattern.safeParse(match).data;
}

/** True if a route's `match` would read this path segment as a parameter or a wildcard, and not literally. */
export function isWildcard(segment: string): boolean {
  return segment.startsWith(":") || segment.includes("*");
}

function rowsOfRoute({ pattern, reason, lines, tools = [] }: DraftRoute): YamlRow[] {
  return [
    [`  - match: ${flow(pattern.name)}`, reason],
    ...rowsOf(lines, "    "),
    ...(tools.length > 0 ? [["    tools:", ""] as const] : []),
    ...tools.flatMap((tool): YamlRow[] => [
      [`      ${flow(tool.name)}:`, tool.reason],
      ...rowsOf(tool.lines, "        "),
    ]),
  ];
}

function rowsOf(lines: readonly DraftLine[], indent: string): YamlRow[] {
  return lines.map(({ option, value, reason, tentative }) => [
    `${indent}${tentative ? "# " : ""}${option}: ${flow(value)}`,
    reason,
  ]);
}

function flow(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(flow).join(", ")}]`;
  if (typeof value === "object") {
    const members = Object.entries(value).map(([name, inner]) => `${name}: ${flow(inner)}`);
    return `{ ${members.join(", ")} }`;
  }
  if (typeof value !== "string") return String(value);
  // A string that needs quotes is written as JSON. Single quotes would not work: `printable` later turns control
  // characters into `\u` escapes, which YAML reads only inside double quotes.
  const plain = /^[\w /:.~*%@-]+$/.test(value) && stringify(value, { lineWidth: 0 }) === `${value}\n`;
  return plain ? value : JSON.stringify(value);
}

/** The first match wins, so `/orders/search` must come before `/orders/:id`, and that before `/orders/*`. */
function narrowerFirst(a: RoutePattern, b: RoutePattern): number {
  const [left, right] = [sortKey(a), sortKey(b)];
  return left < right ? -1 : Number(left > right);
}

function sortKey({ method, segments }: RoutePattern): string {
  const ranked = segments.map((segment, at) => {
    if (!isWildcard(segment)) return `1${segment}`;
    return segment === "*" && at === segments.length - 1 ? "3" : "2";
  });
  return [...ranked, `0${method === "*" ? "~" : method}`].join("\0");
}
