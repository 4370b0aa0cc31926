import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { chromium } from "playwright-core";
import { describe, expect, onTestFinished, test } from "vitest";
import { executablePath, hasChromium } from "../browser/chromium.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { json, resets, startApi } from "../support/api.ts";
import { newStore, startGateway } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { CLI, run, writegate } from "../support/process.ts";
import {
  fails,
  insertCredit,
  newDatabase,
  poolAt,
  prove,
  seen,
  startShopAndGateway as start,
  writeReceipt,
} from "./shop.ts";

const MISSING = "A success had no receipt";
const ALONE = "A receipt was alone in its transaction";

async function distrusted(settings = {}) {
  const shop = await start({ ...ADMIN, ...settings });
  await prove(shop.gate);
  shop.next({ skips: true });
  await shop.gate.post("/refunds", { cents: 2 });
  await expect.poll(() => shop.gate.outputs.log.text).toContain(MISSING);
  return shop;
}

describe.runIf(hasPostgres)("trust in a route's receipts", () => {
  test("a failure before the first success stays unknown, is not retryable, and says how to settle it", async () => {
    const { gate, next, send, cents } = await start(ADMIN);
    next({ skips: true, late: resets });
    const refusals = [await send(), await send()];
    await prove(gate);
    refusals.push(await send());
    expect(
      refusals.map(({ body, headers }) => [body.reason, body.retryable, headers["retry-after"]]),
    ).toEqual([
      ["upstream_lost", false, undefined],
      ["outcome_unknown", false, undefined],
      ["outcome_unknown", false, undefined],
    ]);
    expect([refusals[2].body.detail, await cents()]).toEqual([
      expect.stringContaining("writegate writes resolve"),
      [10, 1],
    ]);
    expect(gate.outputs.log.text).toMatch(/POST \/refunds are unproven.*POST \/refunds are trusted/s);
  });

  test("a miss ends it at all gateways, good writes do not bring it back, and the log's command does", async () => {
    const { gate, next, send, cents, settings } = await distrusted({ api: "the shop's" });
    const other = await startGateway(settings);
    await other.post("/refunds", { cents: 3 });
    next({ skips: true, late: fails });
    expect([seen(await send(other)), (await send(other)).body.reason]).toEqual([
      [500, "unknown"],
      "outcome_unknown",
    ]);
    expect(await other.admin.metrics()).toMatchObject({
      'writegate_receipts_trusted{route="POST /refunds",state="distrusted"}': 0,
    });
    expect((await writegate(["receipts", "status", "--store", settings.store])).stdout).toMatch(
      `POST /refunds is distrusted`,
    );

    const [, words] = /run: writegate (.*)/.exec(gate.outputs.log.text);
    const env = { ...process.env, WRITEGATE_STORE: settings.store };
    expect((await run("sh", ["-c", `node ${CLI} ${words}`], { env })).stdout).toMatch(
      "POST /refunds is trusted",
    );
    next({ holding: fails });
    expect(seen(await other.post("/refunds", { cents: 5 }))).toEqual([500, "not-applied"]);
    expect([(await send(other)).body.reason, await cents()]).toEqual(["outcome_unknown", [1, 2, 3, 10]]);
    expect(await gate.admin.metrics()).toMatchObject({
      'writegate_receipts_trusted{route="POST /refunds",state="trusted"}': 1,
    });
    expect((await gate.admin.call("POST", "receipts/trust", { route: "POST /other" })).status).toBe(404);
  });

  test("a gateway that stops while a receipt is awaited leaves the check to the next one", async () => {
    const { gate, next, send, settings } = await start();
    await prove(gate);
    next({ skips: true });
    await gate.post("/refunds", { cents: 2 });
    await gate.close();
    const heir = await startGateway(settings);
    next({ skips: true, late: fails });
    expect([seen(await send(heir)), heir.outputs.log.text]).toEqual([
      [500, "unknown"],
      expect.stringContaining(MISSING),
    ]);
  });

  test("a commit that lands after its answer costs no trust", async () => {
    const { gate, next, send } = await start();
    await prove(gate);
    next({ holding: ({ response }) => sleep(250, json(response, 201, {})), answers: false });
    await gate.post("/refunds", { cents: 2 });
    next({ holding: fails });
    expect([seen(await send()), gate.outputs.log.text.includes("distrusted")]).toEqual([
      [500, "not-applied"],
      false,
    ]);
  });

  test("each api earns its own", async () => {
    const { gate, next, send, settings, cents } = await start({ api: "one" });
    await prove(gate);
    await expect.poll(() => gate.outputs.log.text).toContain("are trusted");
    const two = await startGateway({ ...settings, api: "two" });
    next({ skips: true, late: fails });
    expect([seen(await send(two)), (await send(two)).body.reason, await cents()]).toEqual([
      [500, "unknown"],
      "outcome_unknown",
      [1, 10],
    ]);
  });

  test("a receipt through the pool does not turn a rolled-back failure into a success, nor block the retry that an operator allows", async () => {
    const { gate, next, send, as, cents } = await start(ADMIN);
    await prove(gate);
    const pool = poolAt(as("api"));
    next({ skips: true, holding: ({ request }) => writeReceipt(pool, request, { id: 2 }).then(fails) });
    expect([seen(await send()), await cents()]).toEqual([[500, "unknown"], [1]]);
    await expect.poll(() => gate.outputs.log.text).toContain(ALONE);
    await gate.admin.resolve((await gate.admin.list({ outcome: "unknown" }))[0], { outcome: "not-applied" });
    expect([seen(await send()), await cents()]).toEqual([
      [201, "applied"],
      [1, 10],
    ]);
  });

  test.runIf(hasChromium)("the console shows it, with the command", async () => {
    const { gate } = await distrusted();
    const browser = await chromium.launch({ executablePath });
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(`${gate.admin.url}/#token=${TOKEN}`);
    await expect
      .poll(() => page.locator("#receipts").innerText())
      .toMatch(/POST \/refunds distrusted.*had no receipt.*writegate receipts trust 'POST \/refunds'/s);
  });
});

/** A wrong handler is its steps in order. `home` is the database that the route names. */
const WRONG_HANDLERS = {
  "lacks the line": [MISSING, "home", ["BEGIN", "effect", "COMMIT"]],
  "writes it through the pool": [ALONE, "home", ["BEGIN", "effect", "receipt through the pool", "COMMIT"]],
  "writes it after its commit": [ALONE, "home", ["BEGIN", "effect", "COMMIT", "BEGIN", "receipt", "COMMIT"]],
  "runs under autocommit": [ALONE, "home", ["receipt", "effect"]],
  "uses another database": [MISSING, "away", ["BEGIN", "effect", "receipt", "COMMIT"]],
};
const RIGHT_HANDLER = ["BEGIN", "effect", "receipt", "COMMIT"];

const fault = fc.record({ after: fc.nat(6), kind: fc.constantFrom("500", "reset", "reset, and it goes on") });
const job = fc.record({ hasId: fc.boolean(), faults: fc.array(fault, { minLength: 1, maxLength: 2 }) });
const workloads = fc.array(job, { minLength: 8, maxLength: 12 });

describe.runIf(hasPostgres).each(Object.entries(WRONG_HANDLERS))(
  "a handler that %s",
  (_name, [mistake, place, steps]) => {
    test("is named in the log, and after one success never gets a duplicate or a false success", {
      timeout: 180_000,
    }, async () => {
      const databases = { home: await newDatabase(), away: await newDatabase() };
      const pools = {
        home: poolAt(databases.home.as("api"), undefined, 12),
        away: poolAt(databases.away.as("api")),
      };
      const sidePool = poolAt(databases.home.as("api"));
      const running = [];
      const handle = async (exchange) => {
        const { request, response, body } = exchange;
        const { after, kind, isRight } = JSON.parse(request.headers.plan);
        const [pool, own] = isRight ? [pools.home, RIGHT_HANDLER] : [pools[place], steps];
        const client = await pool.connect();
        try {
          for (const [at, step] of [...own, "answer"].entries()) {
            if (at === after % (own.length + 1)) {
              if (kind !== "500") resets(exchange);
              await (kind === "reset, and it goes on" ? sleep(300) : fails());
            }
            if (step === "effect") await insertCredit(client, JSON.parse(body));
            else if (step.startsWith("receipt"))
              await writeReceipt(step === "receipt" ? client : sidePool, request, {});
            else if (step === "answer") json(response, 201, {});
            else await client.query(step);
          }
        } catch {
          await client.query("ROLLBACK");
          json(response, 500, {});
        }
        client.release();
      };
      const api = await startApi({ usually: (exchange) => running.push(handle(exchange)) });
      let [lastCents, runs] = [0, 0];

      const property = fc.asyncProperty(workloads, async (jobs) => {
        // Every other run begins with a right handler, as when a new version brings the mistake.
        const wasTrusted = runs++ % 2 === 0;
        const routes = [{ match: "POST /refunds", receipts: databases.home.as("gateway"), breaker: false }];
        const settings = { upstream: api.url, ...newStore(), routes };
        const gates = [await startGateway(settings), await startGateway(settings)];
        const post = (gate, cents, plan, id) =>
          gate.post("/refunds", { cents }, { id, headers: { plan: JSON.stringify(plan) } });
        if (wasTrusted) await post(gates[1], ++lastCents, { isRight: true });
        expect((await post(gates[0], ++lastCents, {})).status).toBe(201);
        // The other gateway learns of that success when its gateway has looked for the receipt, which closing it ensures.
        await gates[0].close();
        gates[0] = await startGateway(settings);

        const told = await Promise.all(
          jobs.map(async ({ hasId, faults }, n) => {
            const cents = ++lastCents;
            const statuses = [];
            for (const [tries, plan] of [...faults, {}].entries())
              statuses.push(
                (await post(gates[(n + tries) % 2], cents, plan, hasId ? `K${cents}` : undefined)).status,
              );
            return { cents, succeeded: statuses.some((status) => status < 300) };
          }),
        );
        await Promise.all(running);
        const rows = await databases[place].cents();
        for (const { cents, succeeded } of told)
          expect(succeeded ? [1] : [0, 1]).toContain(rows.filter((each) => each === cents).length);
        await expect.poll(() => gates[0].outputs.log.text).toContain(mistake);
        await Promise.all(gates.map((gate) => gate.close()));
      });
      await fc.assert(property, { seed: 29, numRuns: 2, endOnFailure: true });
    });
  },
);
