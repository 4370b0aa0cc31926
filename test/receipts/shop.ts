import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { expect, inject, onTestFinished } from "vitest";
import { RECEIPTS_SQL } from "../../src/store/receipts/schema.ts";
import { json, startApi } from "../support/api.ts";
import { newStore, startGateway } from "../support/gateway.ts";
import { newName } from "../support/postgres.ts";
import { PostgresFarm, sql } from "../support/postgres-farm.ts";
import { ROOT } from "../support/process.ts";

// The code and the rights here are the manual's own.

const MANUAL = ["receipts", "receipts-reference", "worker"]
  .map((page) => readFileSync(`${ROOT}docs/${page}.md`, "utf8"))
  .join("");
export const codeWith = (text) =>
  [...MANUAL.matchAll(/```\w+\n(.*?)```/gs)].find(([, code]) => code.includes(text))[1];
export const AsyncFunction = (async () => undefined).constructor;

/** Returns the function of this name in the manual, which sees the names in `scope`. */
export const evaluate = (name, scope) =>
  new AsyncFunction(...Object.keys(scope), `${codeWith(`const ${name} =`)}; return ${name};`)(
    ...Object.values(scope),
  );

const receiptLine = new AsyncFunction(
  "client",
  "receipt",
  "refund",
  codeWith("[receipt, JSON.stringify(refund)]"),
);
export const writeReceipt = (client, { headers }, refund) =>
  receiptLine(client, headers["write-receipt"], refund);

/** A database with the receipts' table, and a role for each part. Without `server`, it is a new one on the shared server. */
export async function newDatabase(server = undefined) {
  const name = newName();
  if (!server) await sql(inject("postgresUrl"), `CREATE DATABASE ${name}`);
  const url = server ?? inject("postgresUrl").replace(/\w+$/, name);
  const role = (part) => `${part}_${name}`;
  const as = (part) => url.replace("//postgres@", `//${role(part)}@`);
  await sql(
    url,
    `${RECEIPTS_SQL}; ${RECEIPTS_SQL};
    CREATE ROLE api_${name} LOGIN; CREATE ROLE gateway_${name} LOGIN; CREATE ROLE worker_${name} LOGIN;
    ${codeWith("GRANT INSERT").replace(/TO \w+/g, `$&_${name}`)}
    GRANT SELECT, INSERT, UPDATE, DELETE ON writegate_receipts TO worker_${name};
    CREATE TABLE credits (id integer GENERATED ALWAYS AS IDENTITY, cents integer);
    GRANT SELECT, INSERT ON credits TO PUBLIC`,
  );
  const cents = async () => (await sql(url, "SELECT cents FROM credits ORDER BY id")).map((row) => row.cents);
  return { url, as, role, cents };
}

export function poolAt(connectionString, options = undefined, max = 10) {
  const pool = new pg.Pool({ connectionString, options, max }).on("error", () => undefined);
  pool.on("connect", (client) => client.on("error", () => undefined));
  onTestFinished(() => void pool.end());
  return pool;
}

export const insertCredit = async (client, { cents }) =>
  (await client.query("INSERT INTO credits (cents) VALUES ($1) RETURNING id", [cents])).rows[0];

/** A handler with hooks before its receipt, before its commit and after that. A hook that throws makes it answer 500. */
export function handlerOn(
  pool,
  { level = "READ COMMITTED", early, holding, late, skips, more, ended, answers = true } = {},
) {
  return async (exchange) => {
    const { request, response, body } = exchange;
    const client = await pool.connect().catch(() => undefined);
    try {
      await client.query(`BEGIN ISOLATION LEVEL ${level}`);
      const refund = { ...(await insertCredit(client, JSON.parse(body))), ...more };
      await early?.(exchange);
      if (!skips) await writeReceipt(client, request, refund);
      await holding?.(exchange);
      await client.query("COMMIT");
      await late?.(exchange);
      if (answers) json(response, 201, refund);
    } catch {
      await client?.query("ROLLBACK").catch(() => undefined);
      if (answers) json(response, 500, { error: "try again" });
    }
    client?.release();
    ended?.();
  };
}

export const fails = () => Promise.reject(new Error("failed"));

export async function startShop(database, { level = undefined, url = database.as("api") } = {}) {
  const pool = poolAt(url);
  const api = await startApi({ usually: handlerOn(pool, { level }) });
  const next = (hooks) => new Promise((ended) => api.next(handlerOn(pool, { level, ...hooks, ended })));
  return { api, next };
}

/** Makes the success after which a void is proof. */
export async function prove(gate) {
  expect((await gate.post("/refunds", { cents: 1 })).status).toBe(201);
  await sleep(2);
}

/** The gateway, and an API on a database with receipts. `send` makes one write, the same each time. */
export async function startShopAndGateway({ database, level, route = {}, apiUrl, ...more } = {}) {
  database ??= await newDatabase();
  const { api, next } = await startShop(database, { level, url: apiUrl });
  const routes = [{ match: "POST /refunds", receipts: database.as("gateway"), ...route }];
  const settings = { upstream: api.url, ...newStore(), routes, ...more };
  const gate = await startGateway(settings);
  const send = (to = gate) => to.post("/refunds", { cents: 10 }, { id: "K1" });
  return { ...database, api, next, gate, settings, send };
}

export function newPause() {
  const pause = {};
  pause.promise = new Promise((resolve) => Object.assign(pause, { resolve }));
  return pause;
}

export function newFarm() {
  const farm = new PostgresFarm();
  onTestFinished(() => farm.stop());
  return farm;
}

export const seen = ({ status, headers }) => [status, headers["write-outcome"]];
