import type { WriteFacts } from "../engine/record.ts";
import { pathOf } from "../key/path.ts";
import { ID, isId } from "../tools/report/shapes.ts";

export function foldIds(path: string): string {
  return path.replace(/[^/]+/g, (segment) => (isId(segment) ? ID : segment)).replace(/(?<=.)\/$/, "");
}

/**
 * Names a write's route by its `match` or, if no route matched, by its method and its path with ids replaced by `:id`.
 * The name of its tool or mutation, if any, is appended.
 */
export function routeNameOf(record: WriteFacts): string {
  return [matchOf(record), record.action].filter(Boolean).join(" ");
}

/**
 * Whether `typed` names the write's route, its path or its tool. Spacing and the letter case of the method do not
 * count. The case of a path or a tool does, because `/payouts` and `/Payouts` are listed as two routes.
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
