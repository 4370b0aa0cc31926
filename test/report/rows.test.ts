import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { caveatsOf } from "../../src/tools/report/report.ts";
import { held, json, startApi } from "../support/api.ts";
import { clientOf, open } from "../support/client.ts";
import { newStore, startGateway } from "../support/gateway.ts";
import { hasNginx, startNginx } from "../support/nginx.ts";
import { inventory, reported } from "./journal.ts";

// Compares the report with the rows that the API stored. The API notes with each row which write its caller meant,
// which the gateway is never told.

/** What can become of one attempt. The API stores a row in each case but `refused`. */
const FATES = {
  delivered: { status: 201 },
  lost: { status: 201, hangsUp: true },
  "lost beyond nginx": { status: 201, hangsUp: true, path: "/patient" },
  failed: { status: 500 },
  reset: {},
  refused: { status: 429 },
};

/** Writes, and the order in which their attempts are mixed. A write may take the request id of the one before it. */
const traffic = fc.record({
  writes: fc.array(
    fc.record({
      id: fc.constantFrom("none", "own", "reused"),
      token: fc.constantFrom("alice", "alice", "bob", null),
      fates: fc.array(fc.constantFrom(...Object.keys(FATES)), { minLength: 1, maxLength: 4, size: "max" }),
    }),
    { minLength: 12, maxLength: 12 },
  ),
  turns: fc.infiniteStream(fc.nat(2)),
});

function attemptsOf({ writes, turns }) {
  let id = null;
  const queues = writes.map(({ id: kind, token, fates }, write) => {
    if (kind !== "reused") id = kind === "own" ? `request-${write}-of-this-run` : null;
    return fates.map((fate) => ({ write, id, token, fate }));
  });
  const attempts = [];
  while (queues.length > 0) {
    const at = turns.next().value % queues.length;
    attempts.push(queues[at].shift());
    if (queues[at].length === 0) queues.splice(at, 1);
  }
  return attempts;
}

/** Sends the attempts through nginx. Returns the API's rows, and the journal, which has their lines in the same order. */
async function run(attempts, settings) {
  const rows = [];
  let step = held();
  const api = await startApi({
    usually: (exchange) => (exchange.request.method === "GET" ? exchange.response.end() : step(exchange)),
  });
  const gate = await startGateway({ upstream: api.url, ...newStore(), breaker: false, ...settings });
  const url = await startNginx(`
    location / { proxy_pass ${gate.url}; }
    location /patient/ { proxy_ignore_client_abort on; proxy_pass ${gate.url}/; }`);
  for (const [sent, { write, fate, ...options }] of attempts.entries()) {
    const { status, hangsUp, path = "" } = FATES[fate];
    const count = api.writes.length + 1;
    step = held(({ response }) => {
      const id = fate === "refused" ? undefined : rows.push({ write, sent, fate, id: rows.length + 1 });
      if (status) json(response, status, status === 201 ? { id } : {});
      else response.socket.resetAndDestroy();
    });
    if (hangsUp) {
      let isAnswered = false;
      const request = open(url, "POST", `${path}/orders`, options).on("error", () => undefined);
      request.end(JSON.stringify({ write })).on("response", (response) => {
        isAnswered = Boolean(response.resume());
      });
      await expect.poll(() => isAnswered || api.writes.length === count).toBe(true);
      if (path) request.destroy();
      // nginx ends its half once it has seen this one end, and by then it has closed its connection to the gateway.
      else if (!isAnswered) await new Promise((closed) => request.socket.end().once("close", closed));
      await clientOf(url).get("/settled");
    }
    step.release();
    if (!hangsUp) await clientOf(url).post("/orders", { write }, options);
    await gate.journal(sent + 1);
  }
  return { rows, journal: gate.outputs.journal.text };
}

/** Gives each line its number as its status, so that a listed attempt can be traced to the request that was sent. */
const numbered = (journal) =>
  journal
    .trim()
    .split("\n")
    .map((line, sent) => line.replace(/"status":\d+/, `"status":${1000 + sent}`));

describe.runIf(hasNginx)("through nginx and an observing gateway", () => {
  test.each([
    [1, "strict"],
    [2, "strict"],
    [3, "strict"],
    [4, "transparent"],
    [5, "transparent"],
  ])("every row of a retried write is in its group (seed %i, %s)", async (seed, preset) => {
    const attempts = attemptsOf(fc.sample(traffic, { seed, numRuns: 1 })[0]);
    const { rows, journal } = await run(attempts, { observe: true, preset });
    const { groups } = await reported(numbered(journal));
    const sentIn = (group) => group.attempts.map(({ status }) => status - 1000);
    const retriedRows = rows.filter(
      ({ write }) => attempts.filter((each) => each.write === write).length > 1,
    );
    expect(retriedRows.length).toBeGreaterThan(10);

    for (const { write, sent, fate, id } of retriedRows) {
      const [group, ...others] = groups.filter((each) =>
        sentIn(each).some((n) => attempts[n].write === write),
      );
      expect(others).toEqual([]);
      const isKnown = FATES[fate].status === 201;
      expect(group.attempts[sentIn(group).indexOf(sent)], `${fate}, sent as ${sent}`).toMatchObject({
        id: isKnown ? id : null,
        outcome: isKnown ? "applied" : "unknown",
        delivered: fate !== "lost" && fate !== "reset",
      });
      if (rows.filter((row) => row.write === write).length > 1) expect(group.list).not.toBe("harmless");
    }
    for (const group of groups) {
      const writes = sentIn(group).map((sent) => attempts[sent].write);
      expect(sentIn(group)).toEqual(sentIn(group).sort((a, b) => a - b));
      expect(group.attempts.map((each) => each.content_differs)).toEqual(
        writes.map((each) => each !== writes[0]),
      );
      expect(group.content_differs).toBe(new Set(writes).size > 1);
    }
  });

  test("the suggested settings let no more rows through than the defaults", async () => {
    const attempts = attemptsOf(fc.sample(traffic, { seed: 6, numRuns: 1 })[0]);
    const { suggestedConfig } = await reported((await run(attempts, { observe: true })).journal);
    const { rows } = await run(attempts, parse(suggestedConfig));
    expect(rows).toEqual((await run(attempts, {})).rows);
    expect(new Set(rows.map(({ write }) => write)).size).toBe(rows.length);
  });

  test("the report says that it cannot see every lost answer, and does not offer transparent", async () => {
    const attempts = ["lost beyond nginx", "delivered"].map((fate) => ({ write: 0, fate }));
    const report = await inventory((await run(attempts, { observe: true })).journal);
    expect(caveatsOf(report)[0]).toContain("cannot be seen");
    expect(report.groups).toMatchObject([{ list: "unsure" }]);
    expect(report.suggestedConfig).toContain("requireRequestId");
    expect(report.suggestedConfig).not.toContain("transparent");
  });
});
