import { expect, test } from "vitest";
import { discloseAttempt, discloseDuplicate, discloseLookup } from "../../src/engine/rules/disclose.ts";
import { mayStoreHeader } from "../../src/http/message/header-names.ts";
import { writeOf } from "../support/writes.ts";
import { APPLIED, IN_FLIGHT, snapshotAfter, UNKNOWN } from "./history.ts";

const K1 = { requestId: "K1" };
const firstAfter = (result) => snapshotAfter([[K1, result]], 1).write(writeOf(K1).key);

test.each([
  [{}, "K1"],
  [{ anonymous: true }, undefined],
  [{ anonymous: true, requestId: "K2" }, "K2"],
])("%j, which meets K1, is told the request id %s", (request, requestId) => {
  const write = writeOf(request);
  const first = firstAfter(UNKNOWN);
  expect(discloseDuplicate(write, { kind: "outcome_unknown", first, now: 1 }).requestId).toBe(requestId);
  expect(
    discloseAttempt(write, { resends: first, requestId: first.record.requestId }, "applied").requestId,
  ).toBe(requestId);
});

test.each([
  ["replay", APPLIED, "applied", true],
  ["self_duplicate", APPLIED, "applied", true],
  ["request_id_reused", APPLIED, undefined, false],
  ["in_progress", IN_FLIGHT, undefined, false],
  ["outcome_unknown", UNKNOWN, "unknown", false],
])("%s after %j tells the outcome %s, and replayed: %s", (kind, result, outcome, replayed) => {
  expect(discloseDuplicate(writeOf(K1), { kind, first: firstAfter(result), now: 1 })).toMatchObject({
    outcome,
    replayed,
  });
});

test("a refused resend leaves its write unknown", () => {
  const told = (resends) => discloseAttempt(writeOf(K1), { resends }, "not-applied").outcome;
  expect([told(undefined), told(firstAfter(UNKNOWN))]).toEqual(["not-applied", "unknown"]);
});

test("a lookup tells an anonymous caller no request id", () => {
  const told = (anonymous) => discloseLookup({ anonymous }, firstAfter(APPLIED).record, 1).requestId;
  expect([told(false), told(true)]).toEqual(["K1", undefined]);
});

test("no credential or request id is kept", () => {
  const names = ["set-cookie", "authorization", "idempotency-key", "write-request-id", "x-user", "etag"];
  expect(names.filter((name) => mayStoreHeader(name, ["x-user"]))).toEqual(["etag"]);
});
