import { expect, test } from "vitest";
import { frees, isDue } from "../../src/engine/rules/own-probe.ts";

const UNKNOWN = { state: "unknown", since: 5000 };
const POLICY = { probe: { after: 60_000, absent: 404 } };

test("looks grow rarer, and one falls due when absence begins to count", () => {
  const seconds = Array.from({ length: 800 }, (_, second) => second);
  const due = seconds.filter((age) => isDue(UNKNOWN, POLICY, 4000 + age * 1000, 5000 + age * 1000));
  expect(due).toEqual([1, 2, 4, 8, 16, 32, 60, 64, 128, 256, 512, 768]);
});

test.each([
  ["absence", 65_000, true, true],
  ["absence", 64_999, true, false],
  ["absence", 65_000, false, false],
  ["nothing", 65_000, true, false],
])("%s, asked at %i and trusted %s, frees a write: %s", (saw, askedAt, absence, expected) => {
  expect(frees({ saw }, askedAt, { absence }, UNKNOWN, POLICY)).toBe(expected);
});
