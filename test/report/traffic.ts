import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { held, json, resets } from "../support/api.ts";
import { abandon, guarded, received } from "../support/gateway.ts";
import { reported } from "./journal.ts";

/** Callers on one path, and the faults that they meet. Each call returns once its requests are in the journal. */
function callersOf(api, gate) {
  const callers = { refused: 0 };
  let sent = 0;
  const journalled = async (request) => {
    const expected = ++sent;
    const answer = await request;
    await expect
      .poll(() => gate.outputs.journal.text.split("\n").length > expected, { interval: 2 })
      .toBe(true);
    return answer;
  };
  callers.on = (path, body = { n: 1 }) => {
    const post = (options, content = body) => journalled(gate.post(path, content, options));
    const answeredBy = (step, options) => {
      api.next(step);
      return post(options);
    };
    return {
      post,
      answeredBy,
      send: (method, target) => journalled(gate.send(method, target)),
      hangUp: (options) => journalled(abandon(api, gate, path, body, options)),
      reset: (options) => answeredBy(resets, options),
      refusedWith: (status) =>
        answeredBy(({ response }) => {
          callers.refused++;
          json(response, status, {});
        }),
      overlapping: async () => {
        const [slow, count] = [held(), api.writes.length + 1];
        api.next(slow);
        const first = gate.post(path, body);
        await received(api, count);
        await post();
        slow.release();
        await journalled(first);
      },
    };
  };
  return callers;
}

/** Runs traffic through a gateway with these settings to a fresh API, which stores a row for each write it gets. */
async function run(traffic, settings, apiOptions) {
  // With no wait, a request that meets one in flight ends without a timer.
  const { api, gate } = await guarded({ wait: 0 }, settings, apiOptions);
  const callers = callersOf(api, gate);
  await traffic(callers.on);
  const rowsAt = (path) => api.writes.filter(({ url }) => url === path).length;
  return { rows: api.writes.length - callers.refused, rowsAt, journal: gate.outputs.journal.text };
}

export async function observed(traffic, settings = {}, apiOptions = {}) {
  const result = await run(traffic, { ...settings, observe: true }, apiOptions);
  return { ...result, report: await reported(result.journal) };
}

export const newId = () => ({ id: randomUUID() });
