import Database from "libsql";
import { describe, expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { guarded } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { USUAL_MCP_SETTINGS } from "./cases.ts";
import { laterSuite, pinned, textsOverStdio, upgradeSuite } from "./suite.ts";

const copyOf = (name) => () => scratch("writegate.db", pinned(name));

describe.each(["5401493", "dd1ce75", "6b7177b"])("of %s", (release) =>
  upgradeSuite(`${release}/sqlite.json`, copyOf(`${release}/sqlite.db`)),
);
describe.each(["dd1ce75", "6b7177b"])("of %s", (release) => laterSuite(copyOf(`${release}/sqlite-later.db`)));

test("the usual store of writegate mcp still knows a call that returned, and one that failed", async () => {
  const store = copyOf("6b7177b/mcp.db")();
  const { stdout } = await writegate(["writes", "list", "--store", store, "--json"]);
  expect(
    JSON.parse(stdout)
      .map(({ operation, outcome }) => [operation, outcome])
      .sort(),
  ).toEqual([
    ["refund", "applied"],
    ["subscribe", "unknown"],
  ]);
  const [, failed] = await textsOverStdio({ ...USUAL_MCP_SETTINGS, store });
  expect(failed).toMatch(/did not run now.*Ran subscribe/s);
});

test("a gateway of format 1 that still has the file open can no longer use it, nor spoil it as it stops", async () => {
  const store = copyOf("dd1ce75/sqlite.db")();
  const old = new Database(store);
  expect(await writegate(["check", "--store", store, "--upstream", "http://127.0.0.1:1"])).toMatchObject({
    stdout: expect.stringMatching(/ok +store .*an earlier format/),
  });
  const claim = old.prepare("INSERT INTO entries VALUES ('w:1', 'r1', 0, 1, '{}', NULL)");
  const { gate, another } = await guarded({}, { store, ...ADMIN });
  expect(() => claim.run()).toThrow("no such table");
  const listed = await gate.admin.list();
  await gate.close();
  old.exec("PRAGMA user_version = 1");
  expect(await (await another()).admin.list()).toEqual(listed);
});
