import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { created, held, resets, startApi } from "../support/api.ts";
import { answerTo, open } from "../support/client.ts";
import { guarded, newStore, received, startGateway } from "../support/gateway.ts";
import { hasNginx, startNginx } from "../support/nginx.ts";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const GUIDE = readFileSync(`${ROOT}docs/api.md`, "utf8");
const [, recipe] = /## An API that can refuse nothing\s+```yaml\r?\n(.*?)```/s.exec(GUIDE);

/** The manual's settings for `transparent`, behind an nginx that gives up after a second on paths under /slow. */
async function behindNginx() {
  const { api, gate } = await guarded({}, parse(recipe));
  const socketPath = scratch("nginx.sock");
  await startNginx(
    `proxy_set_header Host $http_host;
     location / { proxy_pass ${gate.url}; }
     location /slow { proxy_pass ${gate.url}; proxy_read_timeout 1s; }`,
    `unix:${socketPath}`,
  );
  const request = (path, options) =>
    open("http://shop.test", "POST", path, { socketPath, ...options }).end('{"n":1}');
  return { api, gate, request, post: (...args) => answerTo(request(...args)) };
}

describe.runIf(hasNginx)("transparent, with one strict route, behind nginx", () => {
  test("a retry after nginx's own timeout is replayed, and a repeat runs", async () => {
    const { api, gate, post } = await behindNginx();
    const late = held();
    api.next(late);
    expect((await post("/slow")).status).toBe(504);
    // nginx closed its connection before it answered, so the gateway has seen that by the end of this read.
    await gate.get("/");
    late.release();
    expect([(await post("/slow")).text, (await post("/slow")).text]).toEqual(['{"id":1}', '{"id":2}']);
  });

  test.each([
    ["/notes", undefined, 2],
    ["/notes", "K1", 1],
    ["/refunds", undefined, 1],
  ])(
    "an answer to %s with the id %s that is lost beyond nginx, and its retry, make %i",
    async (path, id, rows) => {
      const { api, request, post } = await behindNginx();
      const [lost] = await once(request(path, { id }), "response");
      lost.destroy();
      expect([(await post(path, { id })).body.id, api.writes.length]).toEqual([rows, rows]);
    },
  );
});

describe.runIf(hasNginx).each(["K1", undefined])("the guide's set-up, with the request id %s", (id) => {
  test.each([
    ["the caller hangs up", [201, undefined]],
    ["it is lost beyond nginx", id ? [201, undefined] : [409, "self_duplicate"]],
    ["the API fails", [409, "outcome_unknown"]],
  ])("makes one payment when %s", async (fate, expected) => {
    const [settings, location] = ["yaml", "nginx"].map(
      (kind) => new RegExp(`\`\`\`${kind}\n(.*?)\`\`\``, "s").exec(GUIDE)[1],
    );
    const api = await startApi();
    const gate = await startGateway({ ...parse(settings), upstream: api.url, ...newStore() });
    const url = await startNginx(location.replace("http://127.0.0.1:8080", gate.url));
    const pay = () => open(url, "POST", "/payments", { id }).end('{"amount":5}');
    const answer = held(fate === "the API fails" ? resets : created);
    api.next(answer);
    const first = pay().on("error", () => undefined);
    await received(api, 1);
    // nginx closes its connection to the gateway before it closes this one.
    if (fate === "the caller hangs up") await once(first.socket.end(), "close").then(() => gate.get("/"));
    const answered =
      fate === "the caller hangs up" || once(first, "response").then(([lost]) => lost.destroy());
    answer.release();
    await answered;
    const { status, body } = await answerTo(pay());
    expect([status, body.reason, api.writes.length]).toEqual([...expected, 1]);
  });
});

test.runIf(hasNginx)(
  "with answers lost on both sides of the gateway, the defaults make no duplicate",
  async () => {
    const fates = [
      "none",
      "api resets",
      "api is slow",
      "nginx gives up",
      "lost beyond nginx",
      "caller hangs up",
    ];
    const seen = new Set();
    const api = await startApi({
      usually: async (exchange) => {
        const { job, fate } = JSON.parse(exchange.body);
        seen.add(job);
        if (fate === "api resets") return resets(exchange);
        if (fate !== "none" && fate !== "lost beyond nginx")
          await sleep(fate === "api is slow" ? 2500 : 1000);
        return created(exchange);
      },
    });
    const inner = await startNginx(`location / { proxy_pass ${api.url}; proxy_read_timeout 2s; }`);
    const gate = await startGateway({ upstream: inner, ...newStore() });
    const patient = await startNginx(`location / { proxy_pass ${gate.url}; }`);
    const hasty = await startNginx(`location / { proxy_pass ${gate.url}; proxy_read_timeout 300ms; }`);

    const pursue = async (job) => {
      const fate = fates[job % fates.length];
      for (let tries = 0; tries < 40; tries++) {
        const id = job % 4 < 2 ? `job-${job}` : undefined;
        const outer = tries === 0 && fate === "nginx gives up" ? hasty : patient;
        const request = open(outer, "POST", "/orders", { id, token: `user${job}` }).end(
          JSON.stringify({ job, fate }),
        );
        if (tries === 0 && fate === "caller hangs up")
          void expect
            .poll(() => seen.has(job))
            .toBe(true)
            .then(() => request.destroy());
        const answer = await answerTo(request).catch(() => undefined);
        const isLost = !answer || (tries === 0 && fate === "lost beyond nginx");
        if (!isLost && answer.status < 500 && !answer.body.retryable)
          return [fate, answer.body.reason ?? answer.status];
        await sleep(100);
      }
      return [fate, "gave up"];
    };
    const ends = await Promise.all(Array.from({ length: 48 }, (_, job) => pursue(job)));
    expect([api.writes.length, seen.size]).toEqual([48, 48]);
    const endsOf = (fate) =>
      [...new Set(ends.filter(([each]) => each === fate).map(([, end]) => end))].sort();
    expect(fates.map(endsOf)).toEqual([
      [201],
      ["outcome_unknown"],
      ["outcome_unknown"],
      [201],
      [201, "self_duplicate"],
      [201],
    ]);
  },
);
