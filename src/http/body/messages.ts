import type { Route } from "../../config/route.ts";
import type { Inspection } from "../../flow/content.ts";
import type { Problem } from "../../flow/problem.ts";
import type { Request } from "../channel.ts";
import { HeaderList } from "../message/header-list.ts";

/**
 * The message that asks the worker thread to inspect a body. Instances of URL and HeaderList cannot be sent to another
 * thread, so the route's `upstream` URL is left out and the headers go as an array.
 */
export interface InspectionJob {
  readonly request: Omit<Request, "headers" | "route">;
  readonly headers: readonly string[];
  readonly route: Route;
  readonly raw: Uint8Array;
  readonly known: unknown;
}

export type InspectionReport =
  { readonly found: Inspection } | { readonly problem: Problem } | { readonly error: Error };

export function jobOf(
  { headers, route, ...request }: Request,
  raw: Uint8Array,
  known: InspectionJob["known"],
): InspectionJob {
  return { request, headers: headers.flat, route: withoutUpstream(route), raw, known };
}

export function requestIn({ request, headers, route }: InspectionJob): Request {
  return { ...request, route, headers: new HeaderList(headers) };
}

function withoutUpstream({ upstream: _, toolRoutes: tools, ...route }: Route): Route {
  const toolRoutes = tools && {
    named: new Map([...tools.named].map(([name, own]) => [name, withoutUpstream(own)])),
    others: withoutUpstream(tools.others),
  };
  return { ...route, toolRoutes } as Route;
}
