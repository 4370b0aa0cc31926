import { expect, test } from "vitest";
import { decide } from "../../src/engine/rules/decide.ts";
import { writeOf } from "../support/writes.ts";
import { APPLIED, IN_FLIGHT, REFUSED, snapshotAfter, UNKNOWN } from "./history.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const K1 = { requestId: "K1" };
const K2 = { requestId: "K2" };
const NO_ID = {};
const BEN = { caller: "ben" };
const REWORDED = { requestId: "K1", contentKey: "c2" };

/** The verdict on `write`, `after` so long. It has already spent its `wait`, unless `waits`. */
function verdict(steps, write, { after = SECOND, waits = false, lastProbe, ...options } = {}) {
  const snapshot = snapshotAfter(steps, after, options);
  const about = snapshot.write(writeOf(K1).key);
  const progress = {
    waitUntil: waits ? after + 10 * SECOND : after,
    lastProbe: lastProbe && { about, ...lastProbe },
  };
  return decide(writeOf({ options, ...write }), snapshot, progress).kind;
}

// biome-ignore format: a table
test.each([
  // the first write ended | the request | options | verdict
  [REFUSED, K1, {}, "forward"],
  [REFUSED, BEN, {}, "forward"],
  [APPLIED, K1, {}, "replay"],
  [{ ...APPLIED, response: undefined }, K1, {}, "self_duplicate"],
  [APPLIED, NO_ID, {}, "self_duplicate"],
  [APPLIED, NO_ID, { onDuplicate: "replay" }, "replay"],
  [APPLIED, NO_ID, { window: 0 }, "forward"],
  [APPLIED, { contentKey: "c2" }, {}, "forward"],
  [APPLIED, K2, {}, "forward"],
  [APPLIED, K2, { newRequestId: "duplicate" }, "self_duplicate"],
  [APPLIED, { ...K2, repeat: true }, { newRequestId: "duplicate" }, "forward"],
  [APPLIED, REWORDED, {}, "request_id_reused"],
  [APPLIED, REWORDED, { onMismatch: "replay" }, "replay"],
  [APPLIED, BEN, {}, "third_party_collision"],
  [APPLIED, { ...BEN, ...K1 }, {}, "third_party_collision"],
  [APPLIED, BEN, { others: "allow" }, "forward"],
  [APPLIED, { ...BEN, blank: true }, {}, "forward"],
  [APPLIED, { ...K1, tenant: "other" }, {}, "forward"],
  [APPLIED, NO_ID, { after: 5 * MINUTE - 1 }, "self_duplicate"],
  [APPLIED, NO_ID, { after: 5 * MINUTE }, "forward"],
  [APPLIED, K1, { after: 24 * HOUR - 1 }, "replay"],
  [APPLIED, K1, { after: 24 * HOUR }, "forward"],
  [IN_FLIGHT, K1, { waits: true }, "wait"],
  [IN_FLIGHT, NO_ID, { waits: true }, "wait"],
  [IN_FLIGHT, BEN, { waits: true }, "wait"],
  [IN_FLIGHT, K2, { waits: true }, "forward"],
  [IN_FLIGHT, K1, {}, "in_progress"],
  [IN_FLIGHT, NO_ID, {}, "in_progress"],
  [IN_FLIGHT, REWORDED, {}, "request_id_reused"],
  [IN_FLIGHT, BEN, {}, "third_party_collision"],
  [IN_FLIGHT, K1, { after: 10 * SECOND, waits: true }, "outcome_unknown"],
  [UNKNOWN, K1, {}, "outcome_unknown"],
  [UNKNOWN, NO_ID, {}, "outcome_unknown"],
  [UNKNOWN, BEN, {}, "third_party_collision"],
  [UNKNOWN, K2, {}, "forward"],
  [UNKNOWN, K1, { onUnknown: "resend" }, "resend"],
  [UNKNOWN, NO_ID, { after: HOUR - 1 }, "outcome_unknown"],
  [UNKNOWN, NO_ID, { after: HOUR }, "forward"],
  [UNKNOWN, K1, { after: 29 * 24 * HOUR }, "outcome_unknown"],
])("after K1 ended as %j, %j under %j is %s", (result, write, options, expected) => {
  expect(verdict([[K1, result]], write, options)).toBe(expected);
});

const saw = (what, askedAt = SECOND) => ({ result: { saw: what, id: "7" }, askedAt });

test.each([
  [{}, "probe"],
  [{ lastProbe: saw("write") }, "confirm"],
  [{ lastProbe: saw("nothing") }, "outcome_unknown"],
  [{ lastProbe: saw("absence") }, "outcome_unknown"],
  [{ lastProbe: saw("absence"), waits: true }, "wait"],
  [{ lastProbe: saw("absence"), waits: true, after: 6 * SECOND }, "probe"],
  [{ lastProbe: saw("absence", 5 * SECOND), after: 6 * SECOND }, "resend"],
])("a retry of an unknown write that can be probed, with %j, is %s", (progress, expected) => {
  const probed = { ...K1, probeHash: "" };
  const probe = { get: "/a", absent: 404, after: "5s" };
  expect(verdict([[probed, UNKNOWN]], probed, { probe, ...progress })).toBe(expected);
});

const PATCH = { operation: "PATCH", resource: "/a/7" };
const OTHER_PATCH = { ...PATCH, contentKey: "c2" };
const CREATED = { ...APPLIED, created: ["/a/7"] };
const DELETE = { operation: "DELETE", resource: "/a/7", contentKey: "c2" };

test.each([
  [PATCH, OTHER_PATCH, APPLIED, "forward"],
  [PATCH, { ...OTHER_PATCH, ...BEN }, UNKNOWN, "forward"],
  [PATCH, OTHER_PATCH, IN_FLIGHT, "wait"],
  [PATCH, OTHER_PATCH, REFUSED, "self_duplicate"],
  [PATCH, { ...OTHER_PATCH, resource: "/a/8" }, APPLIED, "self_duplicate"],
  [NO_ID, DELETE, APPLIED, "forward"],
  [NO_ID, DELETE, REFUSED, "self_duplicate"],
  [NO_ID, { ...DELETE, resource: "/a/8" }, APPLIED, "self_duplicate"],
  [NO_ID, OTHER_PATCH, APPLIED, "self_duplicate"],
])("%j, then %j ending as %j, then the first again is %s", (first, between, result, expected) => {
  const steps = [
    [first, CREATED],
    [between, result],
  ];
  expect(verdict(steps, first, { waits: true })).toBe(expected);
});
