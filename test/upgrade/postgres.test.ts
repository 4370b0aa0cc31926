import { describe, expect, test } from "vitest";
import { guarded } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { sql } from "../support/postgres-farm.ts";
import { writegate } from "../support/process.ts";
import { laterSuite, restoredPostgres as restored, upgradeSuite } from "./suite.ts";

describe.runIf(hasPostgres)("on Postgres", () => {
  describe.each(["dd1ce75", "6b7177b"])("of %s", (release) => {
    upgradeSuite(`${release}/postgres.json`, restored(`${release}/postgres.sql`));
    laterSuite(restored(`${release}/postgres-later.sql`));
  });

  test("a gateway of format 1 can neither start nor go on once this one has opened its store", async () => {
    const store = await restored("dd1ce75/postgres.sql")();
    const read = () => sql(store, "SELECT FROM writegate.read_entries('{}')");
    expect(await writegate(["check", "--store", store, "--upstream", "http://127.0.0.1:1"])).toMatchObject({
      stdout: expect.stringMatching(/ok +store .*an earlier format/),
    });
    await read();
    await guarded({}, { store });
    await expect(read()).rejects.toThrow("does not exist");
    expect(await sql(store, "SELECT version FROM writegate.writegate_format")).toEqual([{ version: 2 }]);
  });
});
