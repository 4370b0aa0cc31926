import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import compression from "compression";
import express from "express";
import session from "express-session";
import Fastify from "fastify";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { answers, startApi } from "../support/api.ts";
import { clientOf } from "../support/client.ts";
import { listening } from "./apps.ts";
import { startGuard } from "./start.ts";

// How the guard gets on with a framework's own parts. The scenarios run behind each framework too.

const serving = async (listener) => clientOf(await listening(listener));

test("Express parses the body, and keeps the headers of middleware on both sides", async () => {
  const guard = await startGuard();
  const rows = [];
  let requests = 0;
  const app = express()
    .use(
      (_request, response, next) =>
        response.set("X-Request-Number", String(++requests)) && setTimeout(next, 5),
    )
    .use("/v1", guard.middleware, express.json({ limit: "1mb" }))
    .post("/v1/orders", (request, response) => {
      response
        .cookie("a", "1")
        .cookie("b", "2")
        .status(201)
        .json({ id: rows.push(request.body), as: request.get("write-request-id") });
    })
    .post("/v1/fails", () => Promise.reject(new Error("after the commit")));
  const { post } = await serving(app);

  const order = { text: "é".repeat(100_000) };
  const [first, retry] = [
    await post("/v1/orders", order, { id: "K1" }),
    await post("/v1/orders", order, { id: "K1" }),
  ];
  expect(first).toMatchObject({
    status: 201,
    body: { id: 1, as: "K1" },
    headers: { "set-cookie": ["a=1; Path=/", "b=2; Path=/"], "x-request-number": "1" },
  });
  expect(retry).toMatchObject({
    body: { id: 1, replayed: true },
    headers: { etag: first.headers.etag, "x-request-number": "2" },
  });
  expect([retry.headers["set-cookie"], rows]).toEqual([undefined, [order]]);

  await post("/v1/orders", "", { headers: { "transfer-encoding": "chunked" } });
  await post("/v1/orders", { n: 1 }, { headers: { "transfer-encoding": "chunked" } });
  expect(rows.slice(1)).toEqual([{}, { n: 1 }]);
  expect([(await post("/v1/fails", {})).status, (await post("/v1/fails", {})).body.reason]).toEqual([
    500,
    "outcome_unknown",
  ]);
  expect((await guard.journal(6))[0].resource).toBe("/v1/orders");
});

test.each(["before", "behind"])(
  "compression and sessions work %s the guard, and a handler can call once",
  async (place) => {
    const guard = await startGuard();
    const others = [compression(), session({ secret: "s", resave: false, saveUninitialized: false })];
    const app = express()
      .use(place === "before" ? [...others, guard.middleware] : [guard.middleware, ...others], express.json())
      .post("/refund", async (request, response) => {
        request.session.seen = true;
        response.json(
          (
            await guard.once({ operation: "refund", input: request.body }, () => ({
              id: 1,
              text: "x".repeat(5000),
            }))
          ).value,
        );
      });
    const { post } = await serving(app);
    const send = () => post("/refund", { n: 1 }, { id: "K1", headers: { "accept-encoding": "gzip" } });
    const [first, retry] = [await send(), await send()];
    expect([first, retry].map(({ bytes }) => JSON.parse(gunzipSync(bytes)))).toMatchObject([
      { id: 1 },
      { id: 1, replayed: true },
    ]);
    expect(first.headers["set-cookie"]).toEqual([expect.stringContaining("connect.sid=")]);
  },
);

test("behind a body parser, it says so, and lets no write through", async () => {
  const guard = await startGuard();
  const { post } = await serving(
    express().use(express.json(), guard.middleware, (_request, response) => response.end("ran")),
  );
  expect(await post("/a", { n: 1 })).toMatchObject({
    status: 500,
    body: { error: expect.stringContaining("behind a body parser") },
  });
  expect(guard.outputs.log.text).toContain("behind a body parser");
});

test("on node:http, each site stands alone, and a body past the limit reaches the handler whole", async () => {
  const guard = await startGuard({ defaults: { maxBody: 100, onOversize: "forward" } });
  const { post } = await serving((request, response) =>
    guard.middleware(request, response, async () =>
      response.end(`${request.headers.host} ${(await text(request)).length}`),
    ),
  );
  const at = async (host, body, more) =>
    (await post("/a", body, { id: "K1", headers: { host, ...more } })).text;
  expect([await at("a.example", "[]"), await at("b.example", "[]"), await at("a.example:81", "[]")]).toEqual([
    "a.example 2",
    "b.example 2",
    "a.example 2",
  ]);
  expect(await at("c.example", "x".repeat(300_000), { "transfer-encoding": "chunked" })).toBe(
    "c.example 300000",
  );
});

test.each(["a socket", "inject"])("Fastify parses, validates and runs its hooks, over %s", async (way) => {
  const guard = await startGuard();
  const [rows, logged] = [[], []];
  const app = Fastify({ forceCloseConnections: true });
  onTestFinished(() => app.close());
  app.addHook("onRequest", async (_request, reply) => void reply.header("access-control-allow-origin", "*"));
  app.addHook("onResponse", async (_request, reply) => void logged.push(reply.statusCode));
  await app.register(guard.fastify);
  const schema = { body: { type: "object", required: ["n"] } };
  app.post("/orders", { schema }, async ({ body }, reply) => reply.code(201) && { id: rows.push(body) });
  const client = way === "inject" ? undefined : clientOf(await app.listen({ host: "127.0.0.1", port: 0 }));
  const post = async (payload) => {
    if (client) return client.post("/orders", payload);
    const answer = await app.inject({ method: "POST", url: "/orders", payload });
    return { status: answer.statusCode, headers: answer.headers, body: answer.json() };
  };

  const answers = [await post({}), await post({}), await post({ n: 1 }), await post({ n: 1 })];
  expect(answers.map(({ status, headers }) => [status, headers["access-control-allow-origin"]])).toEqual(
    [400, 400, 201, 409].map((status) => [status, "*"]),
  );
  expect([answers[3].body.id, rows]).toEqual([1, [{ n: 1 }]]);
  await expect.poll(() => logged).toEqual([400, 400, 201, 409]);
});

test("the middleware matches routes in any letter case, as Express does", async () => {
  const guard = await startGuard({ routes: [{ match: "POST /payments", ignore: ["/nonce"] }] });
  const rows = [];
  const app = express().use(guard.middleware, express.json());
  const { post } = await serving(
    app.post("/payments", ({ body }, response) => response.json({ id: rows.push(body) })),
  );
  for (const nonce of [1, 2]) await post("/Payments", { cents: 5, nonce });
  expect(rows).toHaveLength(1);
});

describe("in Fastify", () => {
  async function start(addRoutes, settings) {
    const app = Fastify({ forceCloseConnections: true });
    onTestFinished(() => app.close());
    await addRoutes(app, (await startGuard(settings)).fastify);
    return clientOf(await app.listen({ host: "127.0.0.1", port: 0 }));
  }

  test("a route that came before the plugin fails, and says why", async () => {
    const handler = vi.fn();
    const { post } = await start((app, plugin) => app.post("/a", handler).register(plugin));
    expect((await post("/a", {})).body.message).toContain("before you add routes");
    expect(handler).not.toHaveBeenCalled();
  });

  test("an answer that onSend hooks have changed is not changed again in its replay", async () => {
    const { post } = await start(async (app, plugin) => {
      await app.register(plugin);
      app
        .addHook("onSend", async (_request, _reply, payload) => `{"data":${payload}}`)
        .post("/a", () => ({ id: 1 }));
    });
    const send = async () => (await post("/a", {}, { id: "K1" })).body;
    expect([await send(), await send()]).toEqual([{ data: { id: 1 } }, { data: { id: 1 }, replayed: true }]);
  });

  test.each([
    ["hijacks its reply", (reply) => reply.hijack().raw.end("done"), 200],
    ["gives a web Response", (reply) => reply.send(new Response("done", { status: 202 })), 202],
    ["writes past its reply", (reply) => void reply.raw.end("done"), 409],
  ])("a handler that %s runs once", async (_name, answer, status) => {
    const handler = vi.fn((_request, reply) => void answer(reply));
    const { post } = await start(async (app, plugin) => (await app.register(plugin)).post("/a", handler));
    const send = () => post("/a", {}, { id: "K1" });
    expect([(await send()).text, (await send()).status, handler.mock.calls.length]).toEqual([
      "done",
      status,
      1,
    ]);
  });

  test("a value that comes after the timeout is replayed", async () => {
    let answer = () => undefined;
    const late = new Promise((resolve) => {
      answer = resolve;
    });
    const { post } = await start(async (app, plugin) => (await app.register(plugin)).post("/a", () => late), {
      defaults: { timeout: "20ms" },
    });
    expect((await post("/a", {}, { id: "K1" })).status).toBe(504);
    answer({ id: 1 });
    expect(await post("/a", {}, { id: "K1" })).toMatchObject({
      status: 200,
      body: { id: 1, replayed: true },
    });
  });
});

describe("guard.handler", () => {
  class OwnRequest extends Request {}
  const post = (init) =>
    new OwnRequest("https://shop.example/orders", { method: "POST", body: '{"n":1}', ...init });

  test("hands on the request's class and additions, and the other arguments", async () => {
    const { handler } = await startGuard();
    const POST = handler(async (request, { params }) =>
      Response.json([
        request instanceof OwnRequest,
        request.auth,
        params,
        await request.json(),
        request.headers.get("write-request-id"),
      ]),
    );
    const request = Object.assign(post({ headers: { "idempotency-key": "K1" } }), { auth: "ann" });
    expect(await (await POST(request, { params: 7 })).json()).toEqual([true, "ann", 7, { n: 1 }, "K1"]);
  });

  test.each([
    [303, "applied", 1],
    [404, "not-applied", 2],
  ])("takes a thrown Response of %i for the answer, and throws it on", async (status, outcome, runs) => {
    const { handler } = await startGuard();
    const work = vi.fn(() =>
      Promise.reject(new Response(null, { status, headers: { location: "/orders/1" } })),
    );
    const guarded = handler(work);
    const action = ({ request }) => guarded(request);
    const thrown = await action({ request: post() }).catch((response) => ({ response }));
    await action({ request: post() }).catch(() => undefined);
    expect([thrown.response.status, thrown.response.headers.get("write-outcome")]).toEqual([status, outcome]);
    expect(work).toHaveBeenCalledTimes(runs);
    await expect(guarded({ request: post() })).rejects.toThrow("({ request }) => guarded(request)");
  });

  test("does not take another server's thrown 404 for its own", async () => {
    const [{ handler }, api] = [await startGuard(), await startApi({ usually: answers(404) })];
    const guarded = handler(async () => Promise.reject(await fetch(api.url)));
    await expect(guarded(post())).rejects.toMatchObject({ status: 404 });
    expect((await (await guarded(post())).json()).reason).toBe("outcome_unknown");
  });

  test("throws the handler's error again, and never takes a probe for a write", async () => {
    const { handler } = await startGuard({
      routes: [{ match: "POST /orders", probe: { get: "/orders/{request_id}" } }],
    });
    const work = vi.fn(() => Promise.reject(new Error("reset")));
    await expect(handler(work)(post())).rejects.toThrow("reset");
    expect([(await (await handler(work)(post())).json()).reason, work.mock.calls.length]).toEqual([
      "outcome_unknown",
      1,
    ]);
  });

  test("stores the outcome before it returns to a caller that has hung up", async () => {
    const { handler } = await startGuard({ defaults: { wait: 0 } });
    const caller = new AbortController();
    const POST = handler(async () => {
      caller.abort();
      await sleep(20);
      return Response.json({ id: 1 });
    });
    await POST(post({ signal: caller.signal }));
    expect(await (await POST(post())).json()).toEqual({ id: 1, replayed: true });
  });

  test("guards a body that is too large for memory", async () => {
    const { handler } = await startGuard();
    const work = vi.fn(async (request) => Response.json({ id: (await request.arrayBuffer()).byteLength }));
    const send = async () =>
      (await handler(work)(post({ body: new Blob(Array(12).fill(Buffer.alloc(2 ** 20))) }))).json();
    expect([await send(), await send(), work.mock.calls.length]).toMatchObject([
      { id: 12 * 2 ** 20 },
      { reason: "self_duplicate" },
      1,
    ]);
  });

  test("says why if it gets no request, or one whose body is gone", async () => {
    const POST = (await startGuard()).handler(() => new Response());
    const used = post();
    await used.text();
    await expect(POST(used)).rejects.toThrow("body was read before");
    await expect(POST({ req: {} })).rejects.toThrow("wrap app.fetch");
  });
});
