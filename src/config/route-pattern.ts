import { METHODS } from "node:http";
import { z } from "zod";
import { decodeSegment, segmentsOf } from "../key/path.ts";

/** A route's `match`, such as `POST /agents/:agent/subscribe` or `* /uploads/*`. */
export interface RoutePattern {
  readonly name: string;
  readonly method: string;
  readonly segments: readonly string[];
}

/**
 * The methods that cannot be writes. The list has every method that IANA registers as safe and that Node's HTTP parser
 * accepts. It also has CONNECT, which the gateway never forwards.
 */
const NEVER_WRITES = ["GET", "HEAD", "OPTIONS", "TRACE", "PROPFIND", "REPORT", "SEARCH", "QUERY", "CONNECT"];

const ERROR = 'use a method and a path without a query, such as "POST /orders/:id" or "* /uploads/*"';

export const routePattern = z.string({ error: ERROR }).transform((input, context): RoutePattern => {
  const [, word = "", path = ""] = /^(\S+)\s+(\/[^\s?#]*)$/.exec(input.trim()) ?? [];
  const method = word.toUpperCase();
  const segments = plainSegmentsOf(path);
  const fail = (message: string): number => context.issues.push({ code: "custom", message, input });
  if (method !== "*" && !METHODS.includes(method)) fail(ERROR);
  // In a pattern such as `/orders/{id}` or `/files/*.png`, the braces and the star would be compared as plain text, and
  // the route would silently never match. So both forms are reported as errors.
  if (/[{}]/.test(path)) fail("write a parameter as :name, not {name}");
  if (segments.some((segment) => segment !== "*" && segment.includes("*")))
    fail("use * only for a whole segment");
  return { name: `${method} ${path}`, method, segments };
});

export function mayWrite(method: string): boolean {
  return !NEVER_WRITES.includes(method);
}

/** Returns a path's segments, percent-decoded and in NFC, so that a route matches every spelling of the path. */
export function plainSegmentsOf(target: string): string[] {
  return segmentsOf(target).map((segment) => decodeSegment(segment).normalize("NFC"));
}

/**
 * Whether a request fits a pattern. `:name` and `*` match one segment, and a final `*` matches the rest of the path.
 */
export function matches(
  pattern: RoutePattern,
  method: string,
  segments: readonly string[],
  anyCase = false,
): boolean {
  if (pattern.method !== "*" && pattern.method !== method) return false;
  const open = pattern.segments.at(-1) === "*";
  const fixed = open ? pattern.segments.slice(0, -1) : pattern.segments;
  if (open ? segments.length < fixed.length : segments.length !== fixed.length) return false;
  const equal = (a: string, b: string): boolean =>
    a === b || (anyCase && a.toLowerCase() === b.toLowerCase());
  return fixed.every((part, index) => equal(part, segments[index]) || part === "*" || part.startsWith(":"));
}

/** Returns the value of the pattern's parameter `:name` in a target that matches the pattern. */
export function parameterIn(pattern: RoutePattern, name: string, target: string): string | undefined {
  const index = pattern.segments.indexOf(`:${name}`);
  return index === -1 ? undefined : decodeSegment(segmentsOf(target)[index] ?? "");
}

/**
 * One entry of the option `undoneBy`: a request that matches `by` undoes an earlier write that matches `route`.
 * `shared` lists the path parameters that appear in both patterns, and their values must be equal. For example,
 * `DELETE /users/:id/ban` undoes `POST /users/:id/ban` only for the same `id`.
 */
export interface UndoLink {
  readonly route: RoutePattern | undefined;
  readonly by: RoutePattern;
  readonly shared: readonly string[];
}

export function undoLink(route: RoutePattern | undefined, by: RoutePattern): UndoLink {
  const shared = by.segments.filter(
    (segment) => segment.startsWith(":") && route?.segments.includes(segment),
  );
  return { route, by, shared: shared.map((segment) => segment.slice(1)) };
}

/**
 * Returns a label for each `undoneBy` rule under which this request undoes a write. The undone write has the same
 * label, which is how `DELETE /users/7/ban` finds an earlier `POST /users/7/ban`.
 */
export function linksMatching(links: readonly UndoLink[], method: string, target: string): string[] {
  const matching = links.filter(({ by }) => matches(by, method, plainSegmentsOf(target)));
  return matching.map((link) => linkName(link, link.by, target));
}

/**
 * Returns a label that a write shares with the request that undoes it. For example, `POST /users/7/ban` and
 * `DELETE /users/7/ban` get the same label, made of both route patterns and the user id 7.
 */
export function linkName(
  { route, by, shared }: UndoLink,
  // The route pattern that `target` matched. Pass `route` if `target` is the original write's, and `by` if it is the
  // undoing request's.
  pattern: RoutePattern | undefined,
  target: string,
): string {
  const values = shared.map((name) => pattern && parameterIn(pattern, name, target)?.normalize("NFC"));
  return JSON.stringify([route?.name, by.name, ...values]);
}
