import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { createClient } from "../../src/client/index.ts";

// The clock is fake here, so the network is too.

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

function throttled(retryAfter, options = {}) {
  const sentAt = [];
  const fetch = async () => {
    sentAt.push(Date.now());
    return new Response(null, { status: 429, headers: { "Retry-After": retryAfter } });
  };
  return { sentAt, client: createClient({ baseUrl: "http://127.0.0.1", fetch, ...options }) };
}

test.each([
  // Retry-After, options, Math.random, when each attempt is sent
  ["0", {}, 0, [0, 250, 750, 1750, 3750]],
  ["0", {}, 1, [0, 500, 1500, 3500, 7500]],
  ["0", { maxPauseMs: 1000 }, 1, [0, 500, 1500, 2500, 3500]],
  ["7", { attempts: 3 }, 0, [0, 7250, 14_750]],
  ["Thu, 01 Jan 1970 00:00:09 GMT", { attempts: 3 }, 0, [0, 9250, 9750]],
  ["soon", { attempts: 2 }, 0, [0, 250]],
  ["60", { attempts: 2 }, 1, [0, 60_000]],
  ["61", {}, 0, [0]],
])("Retry-After: %s, with %j and a draw of %i", async (retryAfter, options, draw, times) => {
  vi.spyOn(Math, "random").mockReturnValue(draw);
  const { client, sentAt } = throttled(retryAfter, options);
  await Promise.all([client.write("/a"), vi.runAllTimersAsync()]);
  expect(sentAt).toEqual(times);
});

test("a signal ends a pause, with what is known so far", async () => {
  const { client, sentAt } = throttled("30");
  const controller = new AbortController();
  const result = client.write("/a", { signal: controller.signal });
  await vi.advanceTimersByTimeAsync(1000);
  controller.abort("stop");
  expect(await result).toMatchObject({ outcome: "rejected", error: "stop", response: { status: 429 } });
  expect([sentAt, vi.getTimerCount()]).toEqual([[0], 0]);
});

test.each([{ attempts: 0 }, { attempts: Infinity }, { backoffMs: NaN }, { maxPauseMs: 2 ** 31 }])(
  "%o is refused",
  (options) => expect(() => throttled("0", options)).toThrow(RangeError),
);
