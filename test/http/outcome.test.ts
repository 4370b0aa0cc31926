import { expect, test } from "vitest";
import { outcomeOfFailure } from "../../src/engine/outcome.ts";
import { outcomeOfAnswer } from "../../src/http/outcome.ts";
import { JsonDocument } from "../../src/json/document.ts";
import { routeWith } from "../support/writes.ts";

const outcome = ({ status, redirect, ...reading }, notApplied = []) =>
  outcomeOfAnswer(status, redirect, reading, routeWith({ notApplied })).outcome;

test.each([
  [[200, 201, 202, 204, 299, 302, 303], "applied"],
  [[301, 307, 308, 400, 401, 404, 409, 422, 429], "not-applied"],
  [[300, 304, 408, 499, 500, 502, 503, 504, 600], "unknown"],
])("the statuses %j are %s", (statuses, expected) => {
  expect(statuses.map((status) => outcome({ status }))).toEqual(statuses.map(() => expected));
});

test.each([
  [503, "{}", [503], "not-applied"],
  [500, "{}", [503], "unknown"],
  [200, '{"error":"no"}', ["/error"], "not-applied"],
  [200, '{"error":0}', ["/error"], "not-applied"],
  [200, '{"error":false}', ["/error"], "applied"],
  [200, '{"error":null}', ["/error"], "applied"],
  [200, "{}", ["/error"], "applied"],
  [303, '{"error":"no"}', ["/error"], "applied"],
  [500, '{"error":"no"}', ["/error"], "unknown"],
])("%i %s under notApplied: %j is %s", (status, body, signs, expected) => {
  expect(outcome({ status, json: new JsonDocument(body) }, signs)).toBe(expected);
});

test.each([
  ["done", { 200: "applied", 400: "unknown", 500: "unknown" }],
  ["failed", { 200: "unknown", 400: "unknown", 500: "unknown" }],
  ["unclear", { 200: "unknown", 400: "not-applied", 500: "unknown" }],
  ["never ran", { 200: "not-applied", 400: "not-applied", 500: "unknown" }],
])("a body that says %s is, by status, %j", (says, expected) => {
  const inBody = says === "failed" || says === "unclear" ? { says, cause: "errors" } : { says };
  const found = Object.keys(expected).map((status) => [status, outcome({ status: Number(status), inBody })]);
  expect(Object.fromEntries(found)).toEqual(expected);
});

test.each([
  [false, "ECONNREFUSED", { outcome: "not-applied" }],
  [true, "timeout", { outcome: "unknown", layer: "upstream", cause: "timeout" }],
  [true, "ECONNRESET", { outcome: "unknown", layer: "network", cause: "ECONNRESET" }],
])("no answer (sent: %s, %s) is %j", (sent, cause, expected) => {
  expect(outcomeOfFailure({ sent, cause })).toEqual(expected);
});
