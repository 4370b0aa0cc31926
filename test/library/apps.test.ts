import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { clientOf, open } from "../support/client.ts";
import { APPS, listening, newShop } from "./apps.ts";
import { startGuard } from "./start.ts";

const PATHS = ["/orders", "/nothings", "/streams", "/files"];
const STAGES = ["body", "hook", "handler", "answer"];

describe.each(Object.keys(APPS))("%s", (name) => {
  async function start(guard) {
    const shop = newShop();
    const url = await listening(await APPS[name](shop, guard));
    return { shop, url, ...clientOf(url) };
  }
  const both = async (settings) => [await start(), await start(await startGuard(settings))];
  const seen = ({ status, headers, text }) => [
    status,
    headers["content-type"],
    headers["x-shop"],
    text.replace(',"replayed":true', ""),
  ];

  test.each(PATHS)("%s is answered as with no guard, and its retry is replayed", async (path) => {
    const [plain, guarded] = await both();
    const send = ({ post }) => post(path, { item: "é" }, { id: "K1" });
    const [direct, first, retry] = [await send(plain), await send(guarded), await send(guarded)];
    expect([seen(first), seen(retry)]).toEqual([seen(direct), seen(direct)]);
    expect([first, retry].map(({ headers }) => headers["idempotent-replayed"])).toEqual([undefined, "true"]);
    expect(guarded.shop.rows).toEqual(plain.shop.rows);
    expect(plain.shop.rows).toEqual([{ order: { item: "é" }, by: "Bearer alice" }]);
  });

  test("a handler that fails gives the framework's own answer, and leaves its write unknown", async () => {
    const [plain, guarded] = await both();
    const send = ({ post }) => post("/orders", { fails: true }, { id: "K1" });
    const [direct, first] = [await send(plain), await send(guarded)];
    expect([first.status, first.headers["content-type"]]).toEqual([
      direct.status,
      direct.headers["content-type"],
    ]);
    expect([(await send(guarded)).body.reason, guarded.shop.rows.length]).toEqual(["outcome_unknown", 1]);
  });

  test("two users at one address are kept apart, and a revoked token gets no replay", async () => {
    const { post, shop } = await start(await startGuard());
    const send = (token, item) => post("/orders", { item }, { id: "K1", token });
    await send("ann", "tea");
    expect((await send("bob", "milk")).body).toEqual({ id: 2, order: { item: "milk" }, by: "Bearer bob" });
    const { body } = await send("eve", "tea");
    expect([body.reason, body.id]).toEqual(["third_party_collision", undefined]);
    shop.revoked.add("Bearer ann");
    expect((await send("ann", "tea")).status).toBe(401);
  });

  test("under observe every request runs, and is answered as with no guard", async () => {
    const [plain, guarded] = await both({ observe: true });
    for (const path of [...PATHS, ...PATHS])
      expect(seen(await guarded.post(path, { n: 1 }))).toEqual(seen(await plain.post(path, { n: 1 })));
  });

  test("a caller that hangs up at any stage and retries has one row, and the answer that it would have had", async () => {
    const [plain, guarded] = await both();
    const { shop, url } = guarded;
    const delays = fc.sample(fc.nat(12), { seed: 23, numRuns: PATHS.length * STAGES.length });
    const cases = PATHS.flatMap((path) => STAGES.map((stage) => ({ path, stage })));
    for (const [n, { path, stage }] of cases.entries()) {
      // Half of the writes have no request id, so that only their content and the lost answer can show the retry.
      const options = { id: (n + delays[n]) % 2 === 0 || stage === "answer" ? `K${n}` : undefined };
      const body = JSON.stringify({ n });
      const request = open(url, "POST", path, { ...options, headers: { "content-length": body.length } }).on(
        "error",
        () => undefined,
      );
      let hasHungUp = false;
      const hangUp = async () => {
        hasHungUp = true;
        request.destroy();
        await sleep(5 + delays[n]);
      };
      shop.at = (reached) => (reached === stage && !hasHungUp ? hangUp() : sleep(1));
      if (stage === "body") await new Promise((sent) => request.write("{", sent)).then(hangUp);
      else {
        request.end(body).on("response", (response) => response.on("error", () => undefined).resume());
        await new Promise((closed) => request.once("close", closed));
      }
      const retry = await guarded.post(path, { n }, options);
      const direct = await plain.post(path, { n }, options);
      // Lambda hears of no hang-up, and a stage may not exist on this path. Then the first answer counts as delivered.
      const isUnseen = !options.id && (!hasHungUp || name.includes("serverless"));
      if (isUnseen && stage !== "body") expect(retry.body.reason, `${path} ${stage}`).toBe("self_duplicate");
      else
        expect(
          seen(retry).with(3, retry.text.replace(/,"(replayed|request_id)":[^,}]*/g, "")),
          `${path} ${stage}`,
        ).toEqual(seen(direct));
    }
    expect(shop.rows).toEqual(plain.shop.rows);
  });
});

test("a caller that hangs up right behind its body still has its write made, as with no guard", async () => {
  for (const name of ["Express 5", "Fastify"]) {
    const shop = newShop();
    const request = open(
      await listening(await APPS[name](shop, await startGuard())),
      "POST",
      "/orders",
      {},
    ).on("error", () => undefined);
    await once(request.end('{"n":1}'), "finish");
    request.socket.end();
    await expect.poll(() => shop.rows).toMatchObject([{ order: { n: 1 } }]);
  }
});
