import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { answers, held, resets } from "../support/api.ts";
import { abandon, guarded, received } from "../support/gateway.ts";
import { reported } from "./journal.ts";

/** Callers on one path, and the faults that they meet. Each call returns once its requests are in the journal. */
function callersOf(api, gate) {
  const callers = {};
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
      refusedWith: (status) => answeredBy(answers(status)),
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

/** Runs traffic through an observing gateway with these settings, and reports on its journal. */
export async function observed(traffic, settings = {}, apiOptions = {}) {
  // With no wait, a request that meets one in flight ends without a timer.
  const { api, gate } = await guarded({ wait: 0 }, { ...settings, observe: true }, apiOptions);
  await traffic(callersOf(api, gate).on);
  const journal = gate.outputs.journal.text;
  return { journal, report: await reported(journal) };
}

export const newId = () => ({ id: randomUUID() });
