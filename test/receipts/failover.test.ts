import { describe, expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { resets } from "../support/api.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import {
  fails,
  handlerOn,
  newDatabase,
  newFarm,
  newPause,
  poolAt,
  prove,
  seen,
  startShopAndGateway,
} from "./shop.ts";

/** A trusted route whose database has a streaming standby, which has just stopped receiving. */
async function startWithLaggingStandby() {
  const farm = newFarm();
  const primary = await farm.server();
  const shop = await startShopAndGateway({ database: await newDatabase(primary.url) });
  await prove(shop.gate);
  const standby = await farm.standby(primary);
  await standby.sql("ALTER SYSTEM SET primary_conninfo = ''");
  await standby.sql("SELECT pg_reload_conf()");
  await expect.poll(() => standby.sql("SELECT FROM pg_stat_wal_receiver")).toEqual([]);
  const promote = () => standby.sql("SELECT pg_promote()");
  const cents = async () =>
    (await standby.sql("SELECT cents FROM credits ORDER BY id")).map((row) => row.cents);
  return { ...shop, primary, standby, promote, cents };
}

/** Makes the next attempt lose its connection to the gateway, and go on with `pool` when the result is called. */
function stallNextAttempt(api, pool) {
  const [goOn, ended] = [newPause(), newPause()];
  api.next(async (exchange) => {
    resets(exchange);
    await goOn.promise;
    await handlerOn(pool, { ended: ended.resolve })(exchange);
  });
  return () => [goOn.resolve(), ended.promise][1];
}

describe.runIf(hasPostgres)("a void that is in the wrong place", () => {
  test("after a failover to a standby that lacks it, the retry gets the answer of the attempt that it did not stop", async () => {
    const { api, as, send, primary, standby, promote, cents } = await startWithLaggingStandby();
    const finishFirst = stallNextAttempt(api, poolAt(as("api")));
    expect(seen(await send())).toEqual([502, "not-applied"]);
    await Promise.all([primary.kill("SIGQUIT"), promote()]);
    await standby.kill("SIGINT");
    await Object.assign(standby, { port: primary.port }).start();
    await finishFirst();
    const [{ id }] = await standby.sql("SELECT id FROM credits WHERE cents = 10");
    const retry = await send();
    expect([...seen(retry), retry.body, await cents()]).toEqual([201, "applied", { id }, [1, 10]]);
  });

  test("while the gateway still voids on the old primary, no second attempt commits on the new one", async () => {
    const { api, as, send, primary, standby, promote, cents } = await startWithLaggingStandby();
    await promote();
    const pool = poolAt(as("api").replace(`:${primary.port}`, `:${standby.port}`));
    const finishFirst = stallNextAttempt(api, pool);
    expect(seen(await send())).toEqual([502, "not-applied"]);
    api.next(handlerOn(pool));
    expect(seen(await send())).toEqual([201, "applied"]);
    await finishFirst();
    expect(await cents()).toEqual([1, 10]);
  });

  test.each([["K1"], [undefined]])(
    "a tenant in another database gets one row, with the request id %s",
    async (id) => {
      const { api, gate } = await startShopAndGateway();
      const other = await newDatabase();
      const pool = poolAt(other.as("api"));
      await prove(gate);
      api.next(handlerOn(pool, { late: fails }), handlerOn(pool), handlerOn(pool));
      for (let tries = 0; tries < 3; tries++)
        await gate.post("/refunds", { cents: 10 }, { id, headers: { "x-tenant-id": "other" } });
      expect([api.writes.length, await other.cents()]).toEqual([4, [10]]);
    },
  );

  test("an operator who frees a write that did commit causes no second row", async () => {
    const { gate, as, api, send, cents } = await startShopAndGateway(ADMIN);
    const finishFirst = stallNextAttempt(api, poolAt(as("api")));
    expect(seen(await send())).toEqual([502, "unknown"]);
    await gate.admin.resolve((await gate.admin.list())[0], { outcome: "not-applied" });
    await finishFirst();
    expect([(await send()).body, await cents()]).toEqual([{ id: 1 }, [10]]);
  });
});
