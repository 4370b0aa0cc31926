import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { expect, inject, onTestFinished } from "vitest";
import { RECEIPTS_SQL } from "../../src/store/receipts/schema.ts";
import { json, startApi } from "../support/api.ts";
import { newName } from "../support/postgres.ts";
import { sql } from "../support/postgres-farm.ts";
import { ROOT } from "../support/process.ts";

// The code and the rights here are the manual's own.

const MANUAL = readFileSync(`${ROOT}docs/receipts.md`, "utf8");
export const codeWith = (text) =>
  [...MANUAL.matchAll(/```\w+\n(.*?)```/gs)].find(([, code]) => code.includes(text))[1];
export const AsyncFunction = (async () => undefined).constructor;
const writeReceipt = new AsyncFunction(
  "client",
  "request",
  "refund",
  codeWith('request.headers["write-receipt"]'),
);

/** A database with the receipts' table, and a role for each part. Without `server`, it is a new one on the shared server. */
export async function newDatabase(server = undefined) {
  const name = newName();
  if (!server) await sql(inject("postgresUrl"), `CREATE DATABASE ${name}`);
  const url = server ?? inject("postgresUrl").replace(/\w+$/, name);
  const as = (role) => url.replace("//postgres@", `//${role}_${name}@`);
  await sql(
    url,
    `${RECEIPTS_SQL}; ${RECEIPTS_SQL};
    CREATE ROLE api_${name} LOGIN; CREATE ROLE gateway_${name} LOGIN; CREATE ROLE worker_${name} LOGIN;
    ${codeWith("GRANT").replace(/TO \w+/g, `$&_${name}`)}
    GRANT SELECT, INSERT, UPDATE, DELETE ON writegate_receipts TO worker_${name};
    CREATE TABLE credits (id integer GENERATED ALWAYS AS IDENTITY, cents integer);
    GRANT SELECT, INSERT ON credits TO PUBLIC`,
  );
  const cents = async () => (await sql(url, "SELECT cents FROM credits ORDER BY id")).map((row) => row.cents);
  return { url, as, cents };
}

export function poolAt(connectionString, options = undefined) {
  const pool = new pg.Pool({ connectionString, options }).on("error", () => undefined);
  pool.on("connect", (client) => client.on("error", () => undefined));
  onTestFinished(() => void pool.end());
  return pool;
}

export const insertCredit = async (client, { cents }) =>
  (await client.query("INSERT INTO credits (cents) VALUES ($1) RETURNING id", [cents])).rows[0];

/** A handler with hooks before its receipt, before its commit and after that. A hook that throws makes it answer 500. */
export function handlerOn(pool, { level = "READ COMMITTED", early, holding, late, skips, more, ended } = {}) {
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
      json(response, 201, refund);
    } catch {
      await client?.query("ROLLBACK").catch(() => undefined);
      json(response, 500, { error: "try again" });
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

export const seen = ({ status, headers }) => [status, headers["write-outcome"]];
