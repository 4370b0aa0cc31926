import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { describe, expect, inject, test } from "vitest";
import { need } from "../support/need.ts";
import { CLI, ROOT, run } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const HERE = `${ROOT}test/runtimes`;
const BIN = `${HERE}/node_modules/.bin`;
const hasRuntimes = need(existsSync(`${BIN}/bun`), "Bun and Deno", "npm ci --prefix test/runtimes");

const RUNTIMES = {
  Node: [process.execPath],
  Bun: [`${BIN}/bun`],
  Deno: [`${BIN}/deno`, "run", "--allow-all", "--no-lock"],
};
const STORES = {
  SQLite: () => scratch("writes.db"),
  Redis: inject("redisUrls") && (() => `${inject("redisUrls").redis}?prefix=${randomUUID()}:`),
  Postgres: inject("postgresUrl") && (() => `${inject("postgresUrl")}?schema=${randomUUID()}`),
};

describe.runIf(hasRuntimes).each(Object.keys(RUNTIMES))("%s", (runtime) => {
  const [program, ...flags] = RUNTIMES[runtime];
  const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" };
  const start = (...args) => run(program, [...flags, ...args], { env, timeout: 110_000, cwd: scratch() });
  // Node is the control, and has the whole test suite for the other stores.
  const stores = runtime === "Node" ? ["SQLite"] : Object.keys(STORES).filter((name) => STORES[name]);

  test.each(stores)("runs the scenarios of writegate/guard on %s", { timeout: 120_000 }, async (store) => {
    const { stdout, stderr } = await start(`${HERE}/scenarios.mjs`, STORES[store]());
    const lines = stdout.trim().split("\n");
    const others = lines.filter((line) => !line.startsWith("ok: "));
    expect([others, lines.length - others.length], stderr).toEqual([["done"], 27]);
  });

  test.runIf(runtime !== "Node")("does not start the proxy, and says what works", async () => {
    const { code, stderr } = await start(CLI, "serve", "--demo");
    expect([code, stderr]).toEqual([2, expect.stringContaining("use writegate/guard")]);
  });
});
