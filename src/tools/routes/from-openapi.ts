import { isDeepStrictEqual } from "node:util";
import type { RoutePattern } from "../../config/route-pattern.ts";
import { apiUrl } from "../../config/values.ts";
import { verbName } from "../../http/rest/verbs.ts";
import { decodeSegment, segmentsOf } from "../../key/path.ts";
import { namesSecret, proofInName } from "../../secrets/shapes.ts";
import { type DraftLine, type DraftRoute, isWildcard, patternOf, type RoutesDraft } from "./draft.ts";
import type { OpenApi, OpenApiOperation } from "./openapi.ts";
import { linesFor, verbAt } from "./operation-lines.ts";

const MAX_SUMMARY_LENGTH = 80;

/**
 * Drafts a route for each write operation of the API. Each route's path begins with `base` if that is given, and
 * otherwise with the path in the server's URL.
 */
export function draftFrom(
  api: OpenApi,
  base: string | undefined,
  warn: (message: string) => void,
): RoutesDraft {
  const { operations, server, title } = api;
  const posts = new Set(
    operations.filter(({ method }) => method === "POST").map(({ path }) => verbName(verbAt(path))),
  );
  const byShape = new Map<string, DraftRoute>();
  for (const operation of operations) {
    const pattern = patternFor(operation, base ?? pathIn(operation.server ?? server));
    if (pattern === undefined) {
      warn(`${operation.method} ${operation.path} cannot be written as a match, and is left to the defaults`);
      continue;
    }
    const route = { pattern, reason: nameOf(operation), lines: linesFor(operation, api, posts) };
    const shape = JSON.stringify([pattern.method, pattern.segments.map((each) => isWildcard(each) || each)]);
    const twin = byShape.get(shape);
    byShape.set(shape, twin ? joined(twin, route) : route);
  }
  const heading = [
    `Drafted by writegate routes${title && ` for ${title}`}, from names and schemas. Read it before you use it.`,
    "A line that is commented out needs someone who knows the API.",
  ];
  return { heading, lines: [...upstreamLines(server), ...secretLines(api)], routes: [...byShape.values()] };
}

function patternFor({ method, path }: OpenApiOperation, base: string): RoutePattern | undefined {
  if (!path.startsWith("/")) return undefined;
  const segments = segmentsOf(`/${base}/${path.replace(/#.*/s, "")}`)
    .filter(Boolean)
    .map(segmentFor);
  return segments.includes(undefined) ? undefined : patternOf(`${method} /${segments.join("/")}`);
}

/**
 * Converts an OpenAPI path segment to a segment of a route's `match`. A parameter in a `match` always covers a whole
 * segment, so `{name}.json` becomes `:name`.
 */
function segmentFor(segment: string): string | undefined {
  const parameter = /\{([^{}]*)\}/.exec(segment)?.[1];
  if (parameter !== undefined) return `:${parameter.replace(/[^\w-]/g, "") || "id"}`;
  return isWildcard(decodeSegment(segment)) ? undefined : segment.replace(/[\s{}]/g, encodeURIComponent);
}

/**
 * Merges two routes that have the same `match`, keeping only the options on which they agree. For example, the OpenAPI
 * paths `/{job}:run` and `/{job}:search` both become `/:job`.
 */
function joined(first: DraftRoute, second: DraftRoute): DraftRoute {
  const agreed = ({ option, value, tentative }: DraftLine): boolean =>
    second.lines.some(
      (other) =>
        other.option === option && other.tentative === tentative && isDeepStrictEqual(other.value, value),
    );
  const reason = first.reason.replace(
    /(, and others with the same match)?$/,
    ", and others with the same match",
  );
  return { pattern: first.pattern, reason, lines: first.lines.filter(agreed) };
}

function nameOf({ summary, operationId, path }: OpenApiOperation): string {
  const name = (summary || operationId || path).replace(/\s+/g, " ");
  return name.length > MAX_SUMMARY_LENGTH ? `${name.slice(0, MAX_SUMMARY_LENGTH)}…` : name;
}

function pathIn(server: string): string {
  return server.replace(/^([^/]*\/\/[^/]*|\.(?=\/|$))|[?#].*/gs, "");
}

function upstreamLines(server: string): DraftLine[] {
  const url = /[{}]/.test(server) ? undefined : apiUrl.safeParse(URL.parse(server)?.origin).data;
  const reason = "the document's first server. Its path, if it has one, is in each match";
  return url
    ? [{ option: "upstream", value: url.origin, reason }]
    : [
        {
          option: "upstream",
          value: "http://127.0.0.1:3000",
          reason: "the document names no host: set this, or use --upstream",
          tentative: true,
        },
      ];
}

/**
 * Drafts a `secrets.names` option for the API keys whose header or query parameter the gateway would not recognise as a
 * credential. The gateway needs those keys to tell callers apart.
 */
function secretLines({ apiKeys }: OpenApi): DraftLine[] {
  const unknown = apiKeys.filter(({ place, name }) =>
    place === "header" ? proofInName(name) !== "secret" : place === "query" && !namesSecret(name),
  );
  const names = [...new Set(unknown.map(({ name }) => name).filter(Boolean))];
  const reason = "the API takes keys under these names, which do not look like credentials";
  // The draft uses `secrets.names`, which adds to the standard credentials such as Authorization. Listing the API keys
  // in the `caller` option would make the gateway ignore the standard credentials.
  return names.length > 0 ? [{ option: "secrets", value: { names }, reason }] : [];
}
