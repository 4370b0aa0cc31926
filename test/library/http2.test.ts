import { once } from "node:events";
import { connect, constants, createServer } from "node:http2";
import { text as textOf } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { APPS, newShop } from "./apps.ts";
import { startGuard } from "./start.ts";

const PATHS = ["/orders", "/nothings", "/streams", "/files"];
const HANG_UPS = {
  "cancels its stream": (stream) => stream.close(constants.NGHTTP2_CANCEL),
  "closes its stream without an error code": (stream) => stream.close(),
  "drops its connection": (stream) => stream.session.destroy(),
};
const ignore = () => undefined;

async function serve(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  /** Resolves once the server has seen the latest request end. */
  let latestClosed: Promise<unknown>;
  server.prependListener("stream", (stream) => {
    latestClosed = new Promise((closed) => stream.on("close", closed));
  });
  const newSession = () => {
    const session = connect(`http://127.0.0.1:${server.address().port}`).on("error", ignore);
    onTestFinished(() => session.destroy());
    return session;
  };
  const shared = newSession();
  const open = (path, headers = {}, session = shared, options = {}) => {
    const usual = { "content-type": "application/json", authorization: "Bearer alice" };
    return session
      .request({ ":method": "POST", ":path": path, ...usual, ...headers }, options)
      .on("error", ignore);
  };
  const post = (path, body, headers) => answerTo(open(path, headers).end(JSON.stringify(body)));
  return { open, post, newSession, shared, closedAtServer: () => latestClosed };
}

async function answerTo(stream) {
  const [headers] = await once(stream, "response");
  const text = await textOf(stream);
  return {
    seen: [headers[":status"], headers["content-type"], text.replace(/,"(replayed|request_id)":[^,}]*/g, "")],
    replayed: headers["idempotent-replayed"] === "true",
    reason: /problem/.test(headers["content-type"]) ? JSON.parse(text).reason : undefined,
  };
}

describe.each(["Fastify", "node:http", "Hono, with guard.handler"])("%s over HTTP/2", (name) => {
  async function start(guard) {
    const shop = newShop();
    return { shop, ...(await serve(await APPS[name](shop, guard, { http2: true }))) };
  }
  const both = async (settings) => [await start(), await start(await startGuard(settings))];

  test.each(PATHS)("%s is answered as with no guard, and its retry is replayed", async (path) => {
    const [plain, guarded] = await both();
    for (const length of [{}, { "content-length": 7 }]) {
      const n = plain.shop.rows.length;
      const send = ({ post }) => post(path, { n }, { "idempotency-key": `K${n}`, ...length });
      const [direct, first, retry] = [await send(plain), await send(guarded), await send(guarded)];
      expect([first, retry]).toEqual([direct, { ...direct, replayed: true }]);
    }
    expect(guarded.shop.rows).toEqual(plain.shop.rows);
  });

  test.each(PATHS)("after the whole answer of %s, equal content is refused", async (path) => {
    const { post, shop } = await start(await startGuard());
    await post(path, { n: 1 });
    expect([(await post(path, { n: 1 })).reason, shop.rows.length]).toEqual(["self_duplicate", 1]);
  });

  test("under transparent, a repeat after the whole answer runs", async () => {
    const { post, shop } = await start(await startGuard({ preset: "transparent" }));
    for (const path of [...PATHS, ...PATHS]) await post(path, { n: 1 });
    expect(shop.rows).toHaveLength(2 * PATHS.length);
  });

  test("an empty body and a large one reach the handler as with no guard", async () => {
    const [plain, guarded] = await both();
    const senders = [
      ({ open, shared }) => answerTo(open("/orders?a", {}, shared, { endStream: true })),
      ({ open }) => answerTo(open("/orders?b").end()),
      ({ post }) => post("/orders", { filler: "x".repeat(90_000) }),
    ];
    for (const send of senders) expect(await send(guarded)).toEqual(await send(plain));
    expect(guarded.shop.rows).toEqual(plain.shop.rows);
  });

  test("a body that is too large is refused, and the connection goes on", async () => {
    const { post, shop } = await start(await startGuard({ defaults: { maxBody: 1000 } }));
    expect((await post("/orders", { filler: "x".repeat(300_000) })).reason).toBe("body_too_large");
    expect([(await post("/orders", { n: 1 })).seen[0], shop.rows.length]).toEqual([201, 1]);
  });

  test.each(Object.entries(HANG_UPS))(
    "a caller that %s and retries has one row and its answer",
    async (_, hangUp) => {
      const [plain, guarded] = await both();
      const { shop, open, post, newSession, closedAtServer } = guarded;
      for (const path of ["/orders", "/streams"])
        for (const stage of ["hook", "handler", "answer"]) {
          if (stage === "answer" && path !== "/streams") continue;
          // A stream counts as delivered once it has begun, so only a request id shows its retry.
          const headers = stage === "answer" ? { "idempotency-key": "K1" } : {};
          const stream = open(path, headers, newSession());
          shop.at = async (reached) => {
            if (reached !== stage || stream.closed) return;
            hangUp(stream);
            await closedAtServer();
          };
          await new Promise((closed) => stream.on("close", closed).resume().end(JSON.stringify({ stage })));
          const retry = await post(path, { stage }, headers);
          expect(retry.seen, `${path} ${stage}`).toEqual((await plain.post(path, { stage })).seen);
        }
      expect(shop.rows).toEqual(plain.shop.rows);
    },
  );

  test.each([
    ["cancels its stream", { "content-length": 3 }],
    ["drops its connection", {}],
  ])(
    "a caller that %s in mid-body has made no write, although its part is valid JSON",
    async (how, length) => {
      const { shop, open, post, newSession } = await start(await startGuard());
      for (const pause of [0, 30]) {
        const stream = open("/orders", { "idempotency-key": `K${pause}`, ...length }, newSession());
        await new Promise((sent) => stream.write("1", sent));
        if (pause) await sleep(pause);
        await new Promise((closed) => HANG_UPS[how](stream.on("close", closed).resume()));
        expect((await post("/orders", 100 + pause, { "idempotency-key": `K${pause}` })).seen[0]).toBe(201);
      }
      expect(shop.rows.map(({ order }) => order)).toEqual([100, 130]);
    },
  );
});

test("a body that goes to disk reaches the handler whole, and its retry is replayed", async () => {
  const guard = await startGuard();
  const sizes = [];
  const { open } = await serve((request, response) =>
    guard.middleware(request, response, async () =>
      response.end(String(sizes.push((await textOf(request)).length))),
    ),
  );
  const headers = { "content-type": "text/plain", "idempotency-key": "K1" };
  const send = () => answerTo(open("/uploads", headers).end("x".repeat(12_000_000)));
  expect([(await send()).replayed, (await send()).replayed, sizes]).toEqual([false, true, [12_000_000]]);
});

test("an answer that is written but never fully taken does not count as delivered", async () => {
  const guard = await startGuard({ preset: "transparent" });
  let runs = 0;
  const { open, post, newSession, closedAtServer } = await serve((request, response) =>
    guard.middleware(request, response, () => response.end(String(++runs).repeat(500_000))),
  );
  // HTTP/2's flow control holds back most of an answer that the caller does not read.
  const unread = open("/orders", {}, newSession()).end("{}");
  await once(unread, "response");
  unread.session.destroy();
  await closedAtServer();
  expect([(await post("/orders", {})).replayed, runs]).toEqual([true, 1]);
});

test("an answer that breaks off resets its own stream, and leaves the connection to the others", async () => {
  const guard = await startGuard();
  const { open, post, shared } = await serve((request, response) =>
    guard.middleware(request, response, () => {
      if (request.url === "/whole") response.end("done");
      else
        response
          .writeHead(200, { "content-type": "text/event-stream" })
          .write("data: 1\n\n", () => response.destroy());
    }),
  );
  const broken = open("/broken").resume().end("{}");
  await new Promise((closed) => broken.on("close", closed));
  expect([broken.rstCode, shared.closed]).toEqual([constants.NGHTTP2_INTERNAL_ERROR, false]);
  expect((await post("/whole", {})).seen[2]).toBe("done");
});
