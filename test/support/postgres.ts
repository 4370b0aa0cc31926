import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { inject, onTestFinished } from "vitest";
import { parsePostgresUrl } from "../../src/config/postgres-url.ts";
import { PostgresStore } from "../../src/store/postgres/postgres-store.ts";
import { sql } from "./postgres-farm.ts";

/** A name that needs no quotes in SQL. */
export const newName = () => `t${randomUUID().replaceAll("-", "")}`;

export const sharedPort = () => Number(new URL(inject("postgresUrl")).port);

export const sharedSql = (text, values) => sql(inject("postgresUrl"), text, values);

/** A store's URL on the shared server. */
export function sharedUrl({ schema = newName(), user = "postgres", port = sharedPort() } = {}) {
  return `postgres://${user}@127.0.0.1:${port}/postgres?schema=${encodeURIComponent(schema)}`;
}

export async function openPostgres(url, warn = () => undefined) {
  const store = await PostgresStore.open({ address: parsePostgresUrl(url), warn });
  onTestFinished(() => store.close());
  return store;
}

export const soon = (store) => store.now() + 10_000;

/** A change that adds an entry. */
export function insertion(store, key, more = {}) {
  const next = { revision: "r1", value: "{}", expiresAt: store.now() + 60_000, ...more };
  return { key, expected: undefined, next };
}

/** Sends a write again for as long as it gets a 503, as a caller would. */
export async function untilServed(gate, ...request) {
  let answer = await gate.post(...request);
  for (let tries = 0; answer.status === 503 && tries < 400; tries++)
    answer = await sleep(100).then(() => gate.post(...request));
  return answer;
}
