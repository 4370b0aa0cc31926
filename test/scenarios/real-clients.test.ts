import { once } from "node:events";

import jsonServer from "json-server";
import OpenAI from "openai";
import Stripe from "stripe";
import { describe, expect, onTestFinished, test } from "vitest";
import { newStore, startGateway } from "../support/gateway.ts";
import { linkTo } from "../support/link.ts";

/** json-server as it comes, under /v1. With `failsOnce` its first answer is a 500, after the commit. */
async function startJsonServer(failsOnce = false) {
  const router = jsonServer.router({ refunds: [], batches: [] });
  let failures = Number(failsOnce);
  router.render = (_request, response) =>
    failures-- > 0
      ? response.status(500).json({ error: { message: "oops" } })
      : response.json(response.locals.data);
  const app = jsonServer
    .create()
    .use(jsonServer.defaults({ logger: false }))
    .use("/v1", router);
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    rows: () => Object.values(router.db.getState()).flat(),
  };
}

/** A network that loses the first answer. */
async function lossyLinkTo(url) {
  const link = await linkTo(Number(new URL(url).port));
  link.back = (_chunk, _deliver, client) => {
    link.heal();
    client.resetAndDestroy();
  };
  return `http://127.0.0.1:${link.port}`;
}

const SDKS = {
  Stripe: (url) =>
    new Stripe("sk_test_loopback", {
      host: "127.0.0.1",
      port: new URL(url).port,
      protocol: "http",
      maxNetworkRetries: 2,
      telemetry: false,
    }).refunds.create({ charge: "ch_1", amount: 500 }),
  OpenAI: (url) =>
    new OpenAI({ apiKey: "loopback", baseURL: `${url}/v1`, maxRetries: 2 }).batches.create({
      input_file_id: "file_1",
      endpoint: "/v1/responses",
      completion_window: "24h",
    }),
};

describe.each(Object.entries(SDKS))("the %s SDK in front of json-server", (_name, create) => {
  const gatewayFor = (api, defaults) => startGateway({ upstream: api.url, ...newStore(), defaults });

  test("writes twice without the gateway, when an answer is lost", async () => {
    const api = await startJsonServer();
    await create(await lossyLinkTo(api.url));
    expect(api.rows()).toHaveLength(2);
  });

  test("writes once with it, and succeeds", async () => {
    const api = await startJsonServer();
    const gate = await gatewayFor(api, { onDuplicate: "replay" });
    expect(await create(await lossyLinkTo(gate.url))).toMatchObject({ id: 1, replayed: true });
    expect(api.rows()).toHaveLength(1);
  });

  test("is told of an unknown outcome, and stops retrying", async () => {
    const api = await startJsonServer(true);
    const gate = await gatewayFor(api);
    await expect(create(gate.url)).rejects.toMatchObject({ code: "outcome_unknown" });
    expect((await gate.journal(2)).map(({ status }) => status)).toEqual([500, 409]);
    expect(api.rows()).toHaveLength(1);
  });
});

test("json-server's rows can be made, changed, deleted and made again", async () => {
  const api = await startJsonServer();
  const gate = await startGateway({ upstream: `${api.url}/v1`, ...newStore() });
  const row = { note: "long enough to be compressed ".repeat(100) };
  const send = async (method, path, body) => {
    const answer = await fetch(gate.url + path, {
      method,
      body: JSON.stringify(body),
      headers: { "content-type": "application/json" },
    });
    return [answer.status, (await answer.json()).id];
  };
  expect([await send("POST", "/refunds", row), await send("POST", "/refunds", row)]).toEqual([
    [201, 1],
    [409, 1],
  ]);
  for (const paid of [true, false, true])
    expect(await send("PATCH", "/refunds/1", { paid })).toEqual([200, 1]);
  await send("DELETE", "/refunds/1");
  expect([await send("POST", "/refunds", row), await send("POST", "/refunds", row)]).toEqual([
    [201, 1],
    [409, 1],
  ]);
  expect(api.rows()).toEqual([{ ...row, id: 1 }]);
});
