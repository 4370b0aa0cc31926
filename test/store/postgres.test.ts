import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { parseSettings } from "../../src/config/parse.ts";
import { Engine } from "../../src/engine/engine.ts";
import { listingOf } from "../../src/engine/listing.ts";
import { hashOf } from "../../src/store/postgres/rows.ts";
import { guarded } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import {
  insertion,
  newName,
  openPostgres,
  sharedPort,
  sharedSql,
  sharedUrl,
  soon,
} from "../support/postgres.ts";
import { PostgresFarm } from "../support/postgres-farm.ts";
import { quietRuntime, returning, writeOf } from "../support/writes.ts";
import { storeContract } from "./contract.ts";

const ROW = { n: 1 };
const APPLIED = returning({ outcome: "applied", id: "1", created: [] });

const twice = (url) => Promise.all([openPostgres(url), openPostgres(url)]);
const times = (length, make) => Array.from({ length }, (_, n) => make(n));

/** A role without privileges that owns a schema of the same name. */
async function newRole(setting) {
  const name = newName();
  await sharedSql(`CREATE ROLE ${name} LOGIN; CREATE SCHEMA ${name} AUTHORIZATION ${name}`);
  if (setting) await sharedSql(`ALTER ROLE ${name} SET ${setting}`);
  return sharedUrl({ schema: name, user: name });
}

describe("the URL", () => {
  const parse = (store) => parseSettings({ upstream: "http://127.0.0.1", store }).store;

  test.each([
    ["postgres://gate@db/shop", { host: "db", port: 5432, password: undefined, schema: "writegate" }],
    [
      "POSTGRESQL://gate:p%2F:w@rd@[::1]:6432/my%20shop?schema=a+b&sslmode=require",
      {
        host: "::1",
        port: 6432,
        user: "gate",
        password: "p/:w@rd",
        database: "my shop",
        sslMode: "require",
        shown: "postgresql://[::1]:6432/my%20shop, schema a+b",
      },
    ],
    [
      "postgresql://gate:pw@db/shop?sslmode=require&channel_binding=require",
      { sslMode: "require", channelBinding: "require" },
    ],
    [
      "postgres://gate@db/shop?sslmode=prefer&sslrootcert=ca.pem",
      { sslMode: "prefer", sslFiles: { ca: "ca.pem" } },
    ],
    ["postgres://gate@%2Frun%2Fpostgresql/shop", { host: "/run/postgresql" }],
  ])("%s", (url, address) => {
    expect(parse(url)).toMatchObject(address);
  });

  test.each([
    ["postgres:5432", "use postgres://USER"],
    ["postgres://gate:hunter2@db", "use postgres://USER"],
    ["postgres://gate:hunter2@a,b/shop", "one host"],
    ["postgres://gate:p@hunter2/x?schema=y@db/shop", "Percent-encode"],
    ["postgres://gate:p@hunter2/x@db/shop", "Percent-encode"],
    ["postgres://gate:hunter2%@db/shop", "write a % as %25"],
    ["postgres://gate%00options:hunter2@db/shop", "%00"],
    ["postgres://gate@db/shop?password=hunter2", "use only these parameters"],
    ["postgres://gate:hunter2@db/shop?sslmode=maybe", "verify-full"],
    ["postgres://gate:hunter2@db/shop?schema=%00", "control characters"],
    [`postgres://gate:hunter2@db/shop?schema=${"é".repeat(32)}`, "63 bytes"],
  ])("%s is refused, and not repeated", (url, advice) => {
    expect(() => parse(url)).toThrow(advice);
    expect(() => parse(url)).not.toThrow("hunter2");
  });
});

describe.runIf(hasPostgres)("the contract", () => storeContract(() => twice(sharedUrl())));

describe.runIf(hasPostgres)("the contract, behind PgBouncer in transaction mode", () => {
  const farm = new PostgresFarm();
  let pooler = null;
  beforeAll(async () => {
    pooler = await farm.pooler(sharedPort());
  });
  afterAll(() => farm.stop());

  storeContract(() => twice(`${pooler.url}?schema=${newName()}`));

  test("a wrong password stops the start", async () => {
    await expect(openPostgres(pooler.url.replace("bouncer", "wrong"))).rejects.toThrow(
      "authentication failed",
    );
  });
});

describe.runIf(hasPostgres)("setting up", () => {
  test("gateways that start together make one store", async () => {
    const [url, warn] = [sharedUrl(), vi.fn()];
    const stores = await Promise.all(times(6, () => openPostgres(url, warn)));
    const conflicts = await Promise.all(
      stores.map((store) => store.swap([insertion(store, "a")], soon(store))),
    );
    expect([conflicts.filter(Boolean).length, warn.mock.calls]).toEqual([5, []]);
  });

  test("a new store is announced, and one that holds a write is not", async () => {
    const { gate, another } = await guarded({}, { store: await newRole() });
    await gate.post("/a", ROW);
    expect(gate.outputs.log.text).toContain("knows of no earlier write");
    expect((await another()).outputs.log.text).not.toMatch(/knows of no earlier write|warning/);
  });

  test("a schema's name is only a name", async () => {
    const schema = `"'$$\\;-- $1 %s é ${newName()}`;
    const { gate } = await guarded({}, { store: sharedUrl({ schema }) });
    expect([(await gate.post("/a", ROW)).status, (await gate.post("/a", ROW)).status]).toEqual([201, 409]);
    expect(await sharedSql("SELECT FROM pg_tables WHERE schemaname = $1", [schema])).toHaveLength(2);
  });

  test.each([
    ["off", "on"],
    ["local", "on"],
    ["remote_apply", "remote_apply"],
  ])("under synchronous_commit = %s, the gateway's own commits have %s", async (usual, own) => {
    const store = await newRole(`synchronous_commit = ${usual}`);
    const { gate } = await guarded({}, { store });
    const schema = new URL(store).searchParams.get("schema");
    // A deferred trigger runs as the transaction commits.
    await sharedSql(`SET search_path = ${schema};
      CREATE TABLE seen (setting text); GRANT ALL ON seen TO PUBLIC;
      CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO ${schema}.seen VALUES (current_setting(''synchronous_commit'')); RETURN NULL; END';
      CREATE CONSTRAINT TRIGGER noting AFTER INSERT OR UPDATE ON entries INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION note()`);
    expect((await gate.post("/a", ROW)).status).toBe(201);
    expect(await sharedSql(`SELECT DISTINCT setting FROM ${schema}.seen`)).toEqual([{ setting: own }]);
    expect(gate.outputs.log.text).not.toContain("warning");
  });

  test("a later format, or another program's table, stops the start and is left alone", async () => {
    const [later, foreign] = [newName(), newName()];
    await openPostgres(sharedUrl({ schema: later }));
    await sharedSql(`UPDATE ${later}.writegate_format SET version = 3`);
    await sharedSql(`CREATE SCHEMA ${foreign} CREATE TABLE entries (id integer)`);
    await expect(openPostgres(sharedUrl({ schema: later }))).rejects.toThrow("it has format 3");
    await expect(openPostgres(sharedUrl({ schema: foreign }))).rejects.toThrow("a schema of its own");
    expect(await sharedSql("SELECT FROM pg_tables WHERE schemaname = $1", [foreign])).toHaveLength(1);
  });

  test("so do a wrong database, a missing privilege and another isolation level", async () => {
    const latin = newName();
    await sharedSql(`CREATE DATABASE ${latin} ENCODING LATIN1 TEMPLATE template0`);
    const inDatabase = (name) => openPostgres(sharedUrl().replace("/postgres?", `/${name}?`));
    await expect(inDatabase("none")).rejects.toThrow("does not exist");
    await expect(inDatabase(latin)).rejects.toThrow("UTF8");
    await expect(openPostgres(`${await newRole()}x`)).rejects.toThrow("permission denied");
    const serializable = await newRole("default_transaction_isolation = serializable");
    await expect(openPostgres(serializable)).rejects.toThrow("read committed");
  });

  test("the time is the server's, whatever this machine's clock says", async () => {
    const shifted = vi
      .spyOn(performance, "timeOrigin", "get")
      .mockReturnValue(performance.timeOrigin + 86_400_000);
    onTestFinished(() => shifted.mockRestore());
    const store = await openPostgres(sharedUrl());
    expect(Math.abs(store.now() - Date.now())).toBeLessThan(60_000);
  });
});

describe.runIf(hasPostgres)("rows", () => {
  async function withWrites(requestIds) {
    const store = await openPostgres(sharedUrl());
    const gate = new Engine(store, quietRuntime(), 0);
    for (const [n, requestId] of requestIds.entries())
      await gate.run(writeOf({ requestId, contentKey: `c${n}` }), APPLIED);
    return async (query) => (await store.list(query)).writes.map(({ record }) => record.requestId);
  }

  test("a caller's text is stored and found as it is", async () => {
    const long = times(200, newName).join("");
    const texts = ["a\0b", "\ud800", "\ufffd", "'); --", '\\"{,}', "NULL", "😀", long];
    const list = await withWrites(texts);
    for (const find of texts) expect(await list({ find, limit: 10 })).toEqual([find]);
  });

  function applied(requestId, sentAt) {
    const record = { state: "applied", requestId, contentKey: "c", sentAt };
    return { value: JSON.stringify(record), listing: listingOf(record, record) };
  }

  test("a search reads on past other names with the same hash", async () => {
    const alike = ["a\ud800", "a\ud801", "a\ud802", "a\ud803"];
    expect(new Set(alike.map(hashOf)).size).toBe(1);
    const store = await openPostgres(sharedUrl());
    const changes = alike.map((requestId, sentAt) =>
      insertion(store, `w:${sentAt}`, applied(requestId, sentAt)),
    );
    await store.swap(changes, soon(store));
    expect((await store.list({ find: alike[0], limit: 1 })).writes).toMatchObject([{ key: "w:0" }]);
  });

  test("a long list has each write once, though many were sent at one moment", async () => {
    const store = await openPostgres(sharedUrl());
    const keys = times(450, (n) => `w:${1000 + n}`);
    await Promise.all(keys.map((key) => store.swap([insertion(store, key, applied("K", 1))], soon(store))));
    const first = await store.list({ limit: 300 });
    const rest = await store.list({ limit: 300, cursor: first.next });
    expect([...first.writes, ...rest.writes].map(({ key }) => key)).toEqual(keys.reverse());
  });

  test("swaps that arrive together share transactions, of a limited size", async () => {
    const schema = newName();
    const store = await openPostgres(sharedUrl({ schema }));
    const keys = times(150, String);
    await Promise.all(keys.map((key) => store.swap([insertion(store, key)], soon(store))));
    const sizes = await sharedSql(`SELECT count(*) FROM ${schema}.entries GROUP BY xmin::text ORDER BY 1`);
    expect(sizes.map(({ count }) => Number(count))).toEqual([22, 64, 64]);
    expect((await store.read(keys, soon(store))).filter(Boolean)).toHaveLength(150);
  });

  test("swaps that name the same keys in opposite orders do not deadlock", async () => {
    const stores = await twice(sharedUrl());
    const rounds = times(20, (round) => {
      const changes = times(60, (n) => insertion(stores[0], `${round}:${n}`));
      return Promise.all(
        [changes, changes.toReversed()].map((each, n) => stores[n].swap(each, soon(stores[n]))),
      );
    });
    expect((await Promise.all(rounds)).flat().filter(Boolean)).toHaveLength(20);
  });

  test("expired ones are swept, and the others stay", async () => {
    const schema = newName();
    const store = await openPostgres(sharedUrl({ schema }));
    const expired = times(1200, (n) => insertion(store, `k${n}`, { expiresAt: store.now() }));
    await Promise.all([...expired, insertion(store, "a")].map((change) => store.swap([change], soon(store))));
    await expect
      .poll(() => sharedSql(`SELECT key FROM ${schema}.entries LIMIT 2`), { interval: 200 })
      .toEqual([{ key: "a" }]);
  });
});
