import { expect, test } from "vitest";
import {
  afterRequest,
  afterSending,
  CLOSED,
  covers,
  healthByRead,
  healthByWrite,
  refusesFor,
} from "../../src/http/breaker.ts";

const writeOf = (caller, route) => ({ scope: { caller, route }, options: { after: 3, pause: 1000 } });
const WRITE = writeOf("ann", "a");
const failedWrite = (state, now) => afterRequest(state, "down", now, now, WRITE);
const OPENED_AT_30 = [10, 20, 30].reduce(failedWrite, CLOSED);

test.each([
  [{ status: 201 }, "up", "up"],
  [{ status: 304 }, "up", "up"],
  [{ status: 301 }, "up", undefined],
  [{ status: 404 }, "up", undefined],
  [{ status: 500 }, "up", undefined],
  [{ status: 502 }, "down", "down"],
  [{ status: 503 }, "down", "down"],
  [{ status: 504 }, "down", "down"],
  [{ sent: true, cause: "timeout" }, "down", undefined],
  [{ sent: true, cause: "cancelled" }, undefined, undefined],
  [{ sent: false, cause: "ECONNREFUSED" }, undefined, undefined],
])("%j shows an upstream %s to a write, and %s to a read", (heard, byWrite, byRead) => {
  expect([healthByWrite(heard), healthByRead(heard)]).toEqual([byWrite, byRead]);
});

test("only failures in a row open it, and a slow success breaks the row", () => {
  expect(refusesFor(OPENED_AT_30, 30)).toBe(1000);
  const broken = afterRequest([10, 20].reduce(failedWrite, CLOSED), "up", 5, 25);
  expect([30, 40].reduce(failedWrite, broken).open).toBeUndefined();
});

test("failed reads count, but it takes a write to open it", () => {
  const reads = [1, 2, 3, 4].reduce((state, now) => afterRequest(state, "down", now, now), CLOSED);
  expect([refusesFor(reads, 5), refusesFor(failedWrite(reads, 5), 5)]).toEqual([0, 1000]);
});

test("each trial doubles the pause, up to 30 s", () => {
  let [state, now] = [OPENED_AT_30, 30];
  const pauses = Array.from({ length: 7 }, () => {
    const pause = refusesFor(state, now);
    now += pause;
    state = failedWrite(afterSending(state, now), now);
    return pause / 1000;
  });
  expect(pauses).toEqual([1, 2, 4, 8, 16, 30, 30]);
});

test("a request from before it opened does not close it, and one from before it closed does not open it", () => {
  expect(afterRequest(OPENED_AT_30, "up", 29, 40)).toBe(OPENED_AT_30);
  const closed = afterRequest(OPENED_AT_30, "up", 35, 40);
  const late = [50, 60, 70].reduce((state, now) => afterRequest(state, "down", 39, now, WRITE), closed);
  expect([closed.open, late.open]).toEqual([undefined, undefined]);
});

test.each([
  ["ann a, ann a, ann a", "ann a"],
  ["ann a, bob a, ann a", "ann a, bob a, cy a"],
  ["ann a, ann b, ann a", "ann a, ann b, ann c"],
  ["ann a, ann a, ann a, bob b", "ann a, ann b, ann c, bob a, bob b, bob c, cy a, cy b, cy c"],
])("failures of %s refuse only %s", (failures, refused) => {
  const state = failures
    .split(", ")
    .reduce(
      (before, each, now) => afterRequest(before, "down", now, now, writeOf(...each.split(" "))),
      CLOSED,
    );
  const all = ["ann", "bob", "cy"].flatMap((caller) => ["a", "b", "c"].map((route) => ({ caller, route })));
  const covered = all.filter((write) => state.open && covers(state, write));
  expect(covered.map(({ caller, route }) => `${caller} ${route}`).join(", ")).toBe(refused);
});

test("a caller who is newly refused starts with the shortest pause", () => {
  const slow = [1, 2, 3].reduce(afterSending, OPENED_AT_30);
  const widened = afterRequest(slow, "down", 40, 40, writeOf("bob", "a"));
  expect([slow.open.pause, refusesFor(widened, 40)]).toEqual([8000, 1000]);
});
