import type { WriteFacts } from "../engine/record.ts";
import { pathOf } from "../key/path.ts";
import { ID, isId } from "../tools/report/shapes.ts";

export function foldIds(path: string): string {
  return path.replace(/[^/]+/g, (segment) => (isId(segment) ? ID : segment)).replace(/(?<=.)\/$/, "");
}

/**
 * Returns the name under which operators see a write's route. This is the route's `match` setting. If no route matched,
 * it is the method and the path with ids replaced, as in `POST /orders/:id`. A tool's or mutation's name is appended.
 */
export function routeNameOf(record: WriteFacts): string {
  return [matchOf(record), record.action].filter(Boolean).join(" ");
}

/**
 * True if the filter that an operator typed names the write's route, its path or its tool. Spacing and the method's
 * letter case are ignored. Paths and tools are case-sensitive, because `/payouts` and `/Payouts` are listed as two
 * routes.
 */
export function isOnRoute(record: WriteFacts, typed: string): boolean {
  const wanted = tidyRouteName(typed);
  const requests = [matchOf(record), `${record.operation} ${pathOf(record.resource)}`];
  const paths = requests.map((request) => request.replace(/^\S+\s+/, ""));
  return [routeNameOf(record), ...requests, ...paths, record.action ?? ""].some(
    (name) => tidyRouteName(name) === wanted,
  );
}

export function tidyRouteName(name: string): string {
  return name
    .trim()
    .replace(/\s+/g, " ")
    .replace(/^[a-z]+ (?=\/)/i, (method) => method.toUpperCase());
}

function matchOf({ route, operation, resource }: WriteFacts): string {
  return route ?? `${operation} ${foldIds(pathOf(resource))}`;
}
