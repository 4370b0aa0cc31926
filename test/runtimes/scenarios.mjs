// The main scenarios of writegate/guard, with no test runner, so that Node, Bun and Deno all run the same file.
// It takes the address of an empty store, and prints one line for each scenario.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { createGuard, NotApplied } from "../../dist/library.js";

const store = process.argv[2];
const guard = await createGuard({ store });
const HOST = "127.0.0.1";
const closers = [];

async function scenario(name, run) {
  const failure = await run().then(
    () => undefined,
    (error) => error.stack,
  );
  console.log(failure ? `failed: ${name}: ${failure}` : `ok: ${name}`);
}

async function until(done) {
  while (!done()) await sleep(5);
}

/** Serves a function from Request to Response with the runtime's own server. */
async function listen(fetch) {
  if (globalThis.Bun) {
    const server = Bun.serve({ hostname: HOST, port: 0, fetch });
    closers.push(() => server.stop(true));
    return server.port;
  }
  if (globalThis.Deno) {
    const server = Deno.serve({ hostname: HOST, port: 0, onListen: () => undefined }, fetch);
    closers.push(() => server.unref());
    return server.addr.port;
  }
  return portOf(serve({ hostname: HOST, port: 0, fetch, overrideGlobalObjects: false }));
}

async function portOf(server) {
  if (!server.listening) await once(server, "listening");
  closers.push(() => server.unref().closeAllConnections());
  return server.address().port;
}

/** An API's state. It stores every write, and answers with the status that the body asks for. */
function newShop() {
  const shop = { rows: [], hold: undefined };
  shop.order = async (text) => {
    const id = shop.rows.push(text);
    await shop.hold;
    return { status: Number(/"status":(\d+)/.exec(text)?.[1] ?? 201), json: { id } };
  };
  return shop;
}

const webHandler = (shop) => async (request) => {
  const { status, json } = await shop.order(await request.text());
  return Response.json(json, { status });
};

const WAYS_IN = {
  handler: async (shop) => ({ port: await listen(guard.handler(webHandler(shop))), send: fetch }),
  fetch: async (shop) => ({ port: await listen(webHandler(shop)), send: guard.fetch }),
  async middleware(shop) {
    const app = express().use(guard.middleware, express.text({ type: "*/*", limit: "20mb" }));
    app.use(async (request, response) => {
      const { status, json } = await shop.order(request.body);
      response.status(status).json(json);
    });
    return { port: await portOf(createServer(app).listen(0, HOST)), send: fetch };
  },
  async fastify(shop) {
    const app = Fastify({ bodyLimit: 20e6 });
    await app.register(guard.fastify);
    app.post("/*", async (request, reply) => {
      const { status, json } = await shop.order(JSON.stringify(request.body));
      return reply.code(status).send(json);
    });
    await app.listen({ host: HOST, port: 0 });
    return { port: await portOf(app.server), send: fetch };
  },
};

for (const [way, start] of Object.entries(WAYS_IN)) {
  const shop = newShop();
  const { port, send } = await start(shop);
  const post = async (body, { token = "alice", id } = {}) => {
    const headers = { "content-type": "application/json", authorization: `Bearer ${token}` };
    if (id) headers["idempotency-key"] = id;
    const init = { method: "POST", headers, body: JSON.stringify(body) };
    const response = await send(`http://${HOST}:${port}/${way}`, init);
    return { status: response.status, ...(await response.json()) };
  };
  const check = (name, rows, run) =>
    scenario(`${way}: ${name}`, async () => {
      const before = shop.rows.length;
      await run(before + 1);
      assert.equal(shop.rows.length - before, rows);
    });

  await check("a duplicate is refused, and another caller learns no id", 1, async (id) => {
    assert.equal((await post({ a: 1, b: 2 })).id, id);
    const [again, other] = [await post({ b: 2, a: 1 }), await post({ a: 1, b: 2 }, { token: "bob" })];
    assert.deepEqual(
      [again.reason, again.id, other.reason, other.id],
      ["self_duplicate", id, "third_party_collision", undefined],
    );
  });
  await check("twenty requests with one id make one write", 1, async (id) => {
    const all = await Promise.all(Array.from({ length: 20 }, () => post({ n: 2 }, { id: "K1" })));
    assert.deepEqual(new Set(all.map((each) => `${each.status} ${each.id}`)), new Set([`201 ${id}`]));
  });
  await check("a 4xx frees the write, and a 5xx holds it", 3, async () => {
    const answers = [];
    for (const status of [402, 402, 500, 500]) answers.push(await post({ status }));
    assert.deepEqual(
      answers.map(({ status, reason }) => reason ?? status),
      [402, 402, 500, "outcome_unknown"],
    );
  });
  for (const size of [100_000, 12_000_000])
    await check(`a body of ${size} bytes arrives whole, and once`, 1, async (id) => {
      const body = { text: "x".repeat(size) };
      for (const _ of [1, 2]) assert.equal((await post(body, { id: `K${size}` })).id, id);
      assert.ok(shop.rows.at(-1) === JSON.stringify(body));
    });
  if (way === "fetch") continue;
  await check("the retry after a hang-up gets the first answer", 1, async (id) => {
    let release;
    shop.hold = new Promise((resolve) => {
      release = resolve;
    });
    const socket = connect(port, HOST).on("error", () => undefined);
    const head = `Host: ${HOST}\r\nAuthorization: Bearer alice\r\nIdempotency-Key: K2\r\nContent-Type: application/json`;
    socket.write(Buffer.from(`POST /${way} HTTP/1.1\r\n${head}\r\nContent-Length: 7\r\n\r\n{"n":3}`));
    await until(() => shop.rows.length === id);
    await once(socket.destroy(), "close");
    const retry = post({ n: 3 }, { id: "K2" });
    await fetch(`http://${HOST}:${port}/.well-known/writegate/writes/none`).then((answer) => answer.text());
    release();
    assert.deepEqual(await retry, { status: 201, id, replayed: true });
  });
}

await scenario("fetch: a write that was cut off on a reused connection is not sent again", async () => {
  let writes = 0;
  const api = createServer((request, response) =>
    request.resume().on("end", () => (++writes === 1 ? response.end("{}") : request.socket.destroy())),
  );
  const url = `http://${HOST}:${await portOf(api.listen(0, HOST))}/payments`;
  const reasons = [];
  for (const body of ["first", "second", "second"])
    reasons.push((await (await guard.fetch(url, { method: "POST", body })).json()).reason);
  assert.deepEqual([reasons, writes], [[undefined, "upstream_lost", "outcome_unknown"], 2]);
});

await scenario("fetch: a refused connection frees the write", async () => {
  const gone = createServer().listen(0, HOST);
  await once(gone, "listening");
  const url = `http://${HOST}:${gone.address().port}/payments`;
  await once(gone.close(), "close");
  for (const _ of [1, 2])
    assert.equal(
      (await (await guard.fetch(url, { method: "POST", body: "x" })).json()).reason,
      "upstream_unreachable",
    );
});

await scenario("once: equal calls run once, also after a restart", async () => {
  let runs = 0;
  const refund = (by) => by.once({ operation: "refund", input: { order: 41 } }, async () => ++runs);
  const results = await Promise.all([refund(guard), refund(guard)]);
  const next = await createGuard({ store });
  results.push(await refund(next));
  await next.close();
  assert.deepEqual([results.map(({ value }) => value), runs], [[1, 1, 1], 1]);
});

await scenario(
  "once: an error leaves the call unknown until a check finds it, and NotApplied frees it",
  async () => {
    const call = { operation: "ship", input: 1, requestId: "J1" };
    await assert.rejects(
      guard.once(call, () => {
        throw new NotApplied("no stock");
      }),
      /no stock/,
    );
    await assert.rejects(
      guard.once(call, () => Promise.reject(new Error("timed out"))),
      /timed out/,
    );
    await assert.rejects(guard.once(call, assert.fail), { reason: "outcome_unknown" });
    assert.deepEqual(await guard.once({ ...call, check: () => "found" }, assert.fail), {
      value: "found",
      replayed: true,
    });
  },
);

await guard.close();
for (const close of closers) await close();
console.log("done");
