import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { caveatsOf, headlineOf } from "../../src/tools/report/report.ts";
import { held, json, startApi } from "../support/api.ts";
import { clientOf, open } from "../support/client.ts";
import { newStore, startGateway } from "../support/gateway.ts";
import { hasNginx, startNginx } from "../support/nginx.ts";
import { inventory, reported } from "./journal.ts";

// The API keeps each row with the name of the write that a caller meant by it, which the gateway does not compare.

const thrice = (step) => [step, step, step];
const keyed = (id, steps) => steps.map((step) => ({ ...step, id }));
const [OK, LOST] = [{}, { hangsUp: true }];

/** Each step is a request. `fails` comes after the commit, and `as` names another write than the story's first. */
const STORIES = {
  "a commit, a 500 and a retry": () => [{ fails: 500 }, OK],
  "a commit, a 503 and a retry with an id": (id) => keyed(id, [{ fails: 503 }, OK]),
  "three timeouts": () => thrice(LOST),
  "two timeouts and a success": () => [LOST, LOST, OK],
  "a timeout and two answered retries": (id) => keyed(id, [LOST, OK, OK]),
  "one id for another body": (id) => keyed(id, [OK, { as: "other", body: { n: 2 } }]),
  "a double click": () => [OK, OK],
  "a second caller": () => [OK, { as: "bob's", token: "bob" }],
  "two visitors at one address": () => [
    { ...LOST, token: null },
    { as: "the other's", token: null },
  ],
  "a like, toggled three times": () => [LOST, LOST, OK].map((step) => ({ ...step, toggles: true })),
  "a toggle with one id": (id) => keyed(id, thrice({ toggles: true })),
};

async function run(stories, settings, proxied) {
  const rows = new Map();
  let step = held();
  const api = await startApi({
    usually: (exchange) => (exchange.request.method === "GET" ? exchange.response.end() : step(exchange)),
  });
  const gate = await startGateway({ upstream: api.url, ...newStore(), ...settings });
  const url = proxied ? await startNginx(`location / { proxy_pass ${gate.url}; }`) : gate.url;
  let lines = 0;
  for (const [at, steps] of stories.entries()) {
    const path = `/shops/${at}/orders`;
    for (const { as = "first", body = { n: 1 }, fails, hangsUp, toggles, ...options } of steps) {
      const write = `${at} ${as}`;
      const commit = ({ response, id }) => {
        const [own] = [...rows].find(([, each]) => toggles && each === write) ?? [];
        if (rows.delete(own)) return json(response, 200, {});
        rows.set(id, write);
        json(response, fails ?? 201, fails ? {} : { id });
      };
      const [slow, count] = [held(commit), api.writes.length + 1];
      step = slow;
      if (hangsUp) {
        let isAnswered = false;
        const request = open(url, "POST", path, options).on("error", () => undefined);
        request.end(JSON.stringify(body)).on("response", (response) => {
          isAnswered = Boolean(response.resume());
        });
        await expect.poll(() => isAnswered || api.writes.length === count).toBe(true);
        // The other side ends its half once it has seen this one end.
        if (!isAnswered) await new Promise((closed) => request.socket.end().once("close", closed));
        await gate.get("/settled");
      }
      slow.release();
      if (!hangsUp) await clientOf(url).post(path, body, options);
      await gate.journal(++lines);
    }
  }
  return { rows, journal: gate.outputs.journal.text };
}

const countsOf = (writes) =>
  Object.fromEntries(
    [...new Set(writes)].map((write) => [write, writes.filter((each) => each === write).length]),
  );

describe.each([false, true].filter((proxied) => !proxied || hasNginx))(
  "with nginx in front: %s",
  (proxied) => {
    test.each([1, 2])(
      "the suggestion weakens nothing, and the extras are only extras (seed %i)",
      async (seed) => {
        const all = Object.values(STORIES);
        const stories = [...all, ...fc.sample(fc.constantFrom(...all), { seed, numRuns: 8 })].map((story) =>
          story(randomUUID()),
        );
        const { rows, journal } = await run(stories, { observe: true }, proxied);
        const { routes, suggestedConfig } = await reported(journal);

        const cleanup = routes.flatMap((route) => route.cleanup);
        const left = new Map(rows);
        for (const { extra } of cleanup) expect(left.delete(extra), `${extra} exists`).toBe(true);
        const counts = countsOf([...left.values()]);
        expect(Object.keys(counts).sort()).toEqual([...new Set(rows.values())].sort());
        for (const { keep } of cleanup) expect(counts[left.get(keep)]).toBe(1);
        expect(cleanup.length).toBeGreaterThan(1);

        const [byDefault, suggested] = [
          await run(stories, {}, proxied),
          await run(stories, parse(suggestedConfig), proxied),
        ];
        expect(countsOf([...suggested.rows.values()])).toEqual(countsOf([...byDefault.rows.values()]));
        expect(new Set(Object.values(countsOf([...suggested.rows.values()])))).toEqual(new Set([1]));
      },
    );
  },
);

test.runIf(hasNginx)(
  "behind nginx the report says that it cannot see lost answers, lists repeats, and offers no transparent",
  async () => {
    const { journal } = await run([STORIES["a double click"]()], { observe: true }, true);
    const report = await inventory(journal);
    expect([headlineOf(report), caveatsOf(report)[0]]).toEqual([
      "1 request may have been a retry",
      expect.stringContaining("cannot be seen"),
    ]);
    expect((await reported(journal)).routes).toMatchObject([
      { cases: { meant: 0 }, unclear: [{ first: 1, second: 2 }] },
    ]);
    expect(report.suggestedConfig).not.toContain("transparent");
  },
);
