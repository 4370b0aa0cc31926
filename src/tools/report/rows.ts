import { detached, type LoggedLine } from "./entry.ts";
import { Shapes, shapeOf } from "./shapes.ts";
import { GUARDS, Tally } from "./tally.ts";

/** A route, or one tool or mutation on it. */
export interface ReportRow {
  /** The row's label, such as `POST /orders/:id` or `POST /mcp create_issue`. */
  readonly name: string;
  /** The route's method and path pattern. Undefined for the two catch-all rows, OTHERS and NOT_FOUND. */
  readonly match: string | undefined;
  /** True if `match` comes from the gateway's settings, and false if it was inferred from the paths of requests. */
  readonly configured: boolean;
  readonly protocol: LoggedLine["protocol"];
  /** The name of the MCP tool or GraphQL mutation, if the row is for one. */
  readonly action: string | undefined;
  readonly tally: Tally;
}

export const MAX_ROWS = 5000;
export const OTHERS = "(other routes)";
export const NOT_FOUND = "(paths that the API does not have)";
const MAX_NAME_LENGTH = 1200;
/**
 * A path that only ever got 404 or 405 has its own row, as long as there are at most this many such paths. If there are
 * more, they probably come from a vulnerability scanner, and they all share one row.
 */
const FEW_NOT_FOUND = 10;

export function isNotFound({ status }: LoggedLine): boolean {
  return status === 404 || status === 405;
}

/** Finds the row that a request is counted in. */
export class ReportRows {
  private readonly byName = new Map<string, ReportRow>();
  private readonly shapes = new Shapes();
  private readonly others = sharedRow(OTHERS);
  private readonly notFound = sharedRow(NOT_FOUND);
  /**
   * How many more rows of each kind may be made. The limits are separate, so that a flood of made-up paths cannot leave
   * a configured route without a row.
   */
  private readonly room = {
    // Rows for configured routes.
    named: MAX_ROWS,
    // Rows whose names come from requests, such as a tool name or a path with no configured route.
    chosen: MAX_ROWS,
    // Rows for paths that got a 404 or 405.
    notFound: 1000,
  };

  tallyFor(entry: LoggedLine): Tally {
    const { route, resource, operation, protocol } = entry;
    const strays = route === undefined && isNotFound(entry);
    const overflow = (strays ? this.notFound : this.others).tally;
    // `fold` counts the different values of each path segment, and a segment with many values is taken for an id. Paths
    // that got a 404 or 405 skip `fold`. Otherwise a flood of made-up paths under `/orders/` would turn the real route
    // `/orders/search` into `/orders/:id`.
    const shape = route === undefined ? (strays ? shapeOf(resource) : this.shapes.fold(resource)) : undefined;
    const match = route ?? (shape && `${protocol ? "POST" : operation} ${shape}`);
    if (match === undefined) return overflow;
    // If an MCP or GraphQL request was refused before its body was read, the journal has `POST` in place of the name of
    // its tool or mutation.
    const action = protocol && operation !== "POST" ? operation : undefined;
    const name = nameOf(match, action);
    const known = this.byName.get(name);
    if (known) return known.tally;

    const kind = strays ? "notFound" : route === undefined || protocol ? "chosen" : "named";
    if (this.room[kind] === 0 || name.length > MAX_NAME_LENGTH) return overflow;
    this.room[kind]--;
    const row = rowOf(detached(match), { configured: route !== undefined, protocol, action });
    this.byName.set(row.name, row);
    return row.tally;
  }

  /**
   * Returns all rows, sorted by how well the API itself stops duplicates on each route, the weakest first. Among routes
   * with the same rating, the route with the most duplicate records comes first.
   */
  finish(): ReportRow[] {
    const joined = new Map<string, ReportRow>();
    const rows = [...this.byName.values()];
    const strays = new Set(
      rows.filter(
        ({ configured, tally: { counts } }) =>
          !configured && counts.writes > 0 && counts.notFound === counts.writes,
      ),
    );
    if (strays.size <= FEW_NOT_FOUND) strays.clear();
    for (const { tally } of strays) this.notFound.tally.absorb(tally);
    for (const row of rows.filter((each) => !strays.has(each))) {
      const match = row.configured
        ? row.match
        : row.match?.replace(/\/.*/s, (path) => this.shapes.foldCrowds(path));
      const name = nameOf(match, row.action);
      const sum = joined.get(name) ?? rowOf(match, row);
      sum.tally.absorb(row.tally);
      joined.set(name, sum);
    }
    return [...joined.values(), this.others, this.notFound]
      .filter(({ tally: { counts } }) => counts.writes + counts.noWrites > 0)
      .sort(worstFirst);
  }
}

function nameOf(match: string | undefined, action: string | undefined): string {
  return action === undefined ? (match ?? OTHERS) : `${match} ${action}`;
}

function rowOf(
  match: string | undefined,
  like: Pick<ReportRow, "configured" | "protocol" | "action">,
): ReportRow {
  const { configured, protocol, action } = like;
  return { name: nameOf(match, action), match, configured, protocol, action, tally: new Tally() };
}

function sharedRow(name: string): ReportRow {
  return { ...rowOf(undefined, { configured: false, protocol: undefined, action: undefined }), name };
}

function worstFirst({ tally: a, name }: ReportRow, { tally: b, name: other }: ReportRow): number {
  return (
    GUARDS.indexOf(a.guard) - GUARDS.indexOf(b.guard) ||
    b.counts.secondRecord - a.counts.secondRecord ||
    b.counts.duplicates - a.counts.duplicates ||
    b.counts.writes - a.counts.writes ||
    (name < other ? -1 : 1)
  );
}
