import express from "express";
import Fastify from "fastify";
import { describe, expect, test } from "vitest";
import { listening } from "../library/apps.ts";
import { startGuard } from "../library/start.ts";
import { clientOf } from "../support/client.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { insertCredit, newDatabase, poolAt, prove, seen } from "./shop.ts";

const APPS = {
  Express: (guard, save) =>
    express()
      .set("env", "test")
      .use(guard.middleware, express.json())
      .post("/refunds", async (request, response) => response.status(201).json(await save(request))),
  async Fastify(guard, save) {
    const app = await Fastify().register(guard.fastify);
    await app.post("/refunds", async (request, reply) => reply.code(201).send(await save(request))).ready();
    return app.routing;
  },
};

describe.runIf(hasPostgres).each(Object.keys(APPS))("in %s", (name) => {
  test("a handler that throws is settled by its receipt", async () => {
    const { as, cents } = await newDatabase();
    const guard = await startGuard({ routes: [{ match: "POST /refunds", receipts: as("gateway") }] });
    const pool = poolAt(as("api"));
    const endings = ["answers", "ROLLBACK", "COMMIT"];
    const save = async ({ headers, body }) => {
      const [client, ending] = [await pool.connect(), endings.shift()];
      await client.query("BEGIN");
      const refund = await insertCredit(client, body);
      await client.query("SELECT writegate_receipt($1, $2, 201)", [headers["write-receipt"], refund]);
      await client.query(ending === "ROLLBACK" ? ending : "COMMIT").finally(() => client.release());
      return ending === "answers" ? refund : Promise.reject(new Error("failed"));
    };
    const app = clientOf(await listening(await APPS[name](guard, save)));
    await prove(app);
    const send = () =>
      app.post("/refunds", { cents: 10 }, { id: "K1", headers: { "write-receipt": "mine" } });
    const [voided, found] = [await send(), await send()];
    expect([seen(voided), seen(found), found.body, await cents()]).toEqual([
      [500, "not-applied"],
      [201, "applied"],
      { id: 3 },
      [1, 10],
    ]);
  });
});
