import { randomUUID } from "node:crypto";
import { describe, inject } from "vitest";
import { hasPostgres } from "../support/has-postgres.ts";
import { sql } from "../support/postgres-farm.ts";
import { laterSuite, pinned, upgradeSuite } from "./suite.ts";

const restored = (dump) => async () => {
  const name = `upgrade_${randomUUID().replaceAll("-", "")}`;
  await sql(inject("postgresUrl"), `CREATE DATABASE ${name}`);
  const url = inject("postgresUrl").replace(/\w+$/, name);
  await sql(url, String(pinned(dump)));
  return url;
};

describe.runIf(hasPostgres)("on Postgres", () => {
  upgradeSuite("dd1ce75/postgres.json", restored("dd1ce75/postgres.sql"));
  laterSuite(restored("dd1ce75/postgres-later.sql"));
});
