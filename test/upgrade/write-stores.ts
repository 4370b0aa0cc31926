// Has a release write the stores in the folder with its name, and saves beside each how that release lists its writes.
//
//   git worktree add ../release 5401493 && (cd ../release && npm ci)
//   npx tsx test/upgrade/write-stores.ts ../release 5401493
//
// It needs redis-server 7.0, whose dumps all later versions and Valkey can load. Never run it to make a
// failing test pass: the files stand for the stores that users already have.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import Database from "libsql";
import pg from "pg";
import { ADMIN, adminAt } from "../support/admin.ts";
import { clientOf } from "../support/client.ts";
import { PostgresFarm, PROGRAM_ENV, sql } from "../support/postgres-farm.ts";
import { RedisFarm, until } from "../support/redis-farm.ts";
import {
  FUNCTIONS,
  LATER_WRITES,
  RECEIPT_WRITES,
  receiptSettings,
  SETTINGS,
  STDIO_CALLS,
  STDIO_SERVER,
  STDIO_SETTINGS,
  send,
  TOOL_LIST,
  USUAL_MCP_SETTINGS,
  WRITES,
} from "./cases.ts";

const [release, commit] = process.argv.slice(2);
assert(commit, "give the path of a built checkout of the release, and its commit");

const output = (name) => new URL(`${commit}/${name}`, import.meta.url);
const folder = mkdtempSync(join(tmpdir(), "writegate-upgrade-"));
const farm = new RedisFarm();
const postgresFarm = new PostgresFarm();
const children = [];

const script = [];
const api = createServer(async (request, response) => {
  const body = await buffer(request);
  script.shift()({ request, response, body });
});

async function serve(store, more = {}) {
  const file = join(folder, "settings.json");
  const upstream = `http://127.0.0.1:${api.address().port}`;
  writeFileSync(
    file,
    JSON.stringify({ ...SETTINGS, ...ADMIN, listen: "127.0.0.1:0", upstream, store, ...more }),
  );
  const child = spawn(process.execPath, [resolve(release, "dist/cli/main.js"), "serve", "--config", file], {
    env: {},
    stdio: ["ignore", "ignore", "pipe"],
  });
  children.push(child);
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  await until(() => {
    assert.equal(child.exitCode, null, log);
    return / admin +\S+\n/.test(log);
  }, "the release");
  return {
    ...clientOf(/listening on (\S+)/.exec(log)[1]),
    admin: adminAt(/ admin +(\S+)/.exec(log)[1]),
    stop: (signal) => child.kill(signal) && once(child, "close"),
  };
}

async function fill(store) {
  const { killed, ...others } = WRITES;
  const gate = await serve(store);
  script.push(TOOL_LIST.api);
  await send(gate, TOOL_LIST);
  for (const write of Object.values(others)) {
    script.push(write.api);
    await send(gate, write);
    for (let sent = 1; sent < (write.attempts ?? 1); sent++)
      await send(gate, write, { id: write.alias ?? write.request.id });
    if (!write.confirmed) continue;
    const [listed] = await gate.admin.list({ find: write.request.id });
    await gate.admin.resolve(listed, { outcome: "applied", id: JSON.parse(write.apiId) });
  }
  await gate.stop("SIGTERM");

  const doomed = await serve(store, { lease: "1500ms" });
  script.push(killed.api);
  const lost = assert.rejects(send(doomed, killed));
  await until(() => script.length === 0, "the last write");
  await doomed.stop("SIGKILL");
  await lost;
}

/** Reading repairs the write index, so this comes after the store has been copied. */
async function saveListing(store, name) {
  const gate = await serve(store);
  await until(async () => (await gate.admin.list({ outcome: "in-flight" })).length === 0, "the lease");
  const writes = (await gate.admin.list()).reverse();
  await gate.stop("SIGTERM");
  const names = Object.keys(WRITES);
  assert.equal(writes.length, names.length);
  const listing = Object.fromEntries(names.map((each, at) => [each, writes[at]]));
  writeFileSync(output(name), `${JSON.stringify(listing, null, 2)}\n`);
}

async function fillWithLater(store) {
  const gate = await serve(store);
  for (const write of Object.values(LATER_WRITES)) {
    script.push(write.api);
    await send(gate, write);
  }
  await gate.stop("SIGTERM");

  const { createGuard } = await import(resolve(release, "dist/library.js"));
  const guard = await createGuard({ store, defaults: SETTINGS.defaults });
  for (const [options, value] of Object.values(FUNCTIONS))
    await guard
      .once(options, () => (value instanceof Error ? Promise.reject(value) : value))
      .catch(() => undefined);
  await guard.close();

  callOverStdio({ ...STDIO_SETTINGS, store });
}

function callOverStdio(settings) {
  const file = join(folder, "stdio.json");
  writeFileSync(file, JSON.stringify(settings));
  const command = [
    resolve(release, "dist/cli/main.js"),
    "mcp",
    "--config",
    file,
    "--journal",
    join(folder, "journal"),
  ];
  execFileSync(process.execPath, [...command, "--", ...STDIO_SERVER], {
    env: { PATH: process.env.PATH, SHOP_TOKEN: "ann" },
    input: STDIO_CALLS.map((call) => `${JSON.stringify(call)}\n`).join(""),
  });
}

/** Fills the table of receipts at `url`, and the gateway's store that goes with it. */
async function fillReceipts(url, store) {
  const client = new pg.Client(url);
  await client.connect();
  await client.query(
    String(execFileSync(process.execPath, [resolve(release, "dist/cli/main.js"), "receipts"])),
  );
  await client.query("CREATE TABLE credits (id serial, cents integer, receipt text)");
  const handler =
    (ending, status) =>
    async ({ request, response, body }) => {
      const receipt = request.headers["write-receipt"];
      await client.query("BEGIN");
      const insert = "INSERT INTO credits (cents, receipt) VALUES ($1, $2) RETURNING id";
      const [credit] = (await client.query(insert, [JSON.parse(body).cents, receipt])).rows;
      await client.query("SELECT writegate_receipt($1, $2, 201)", [receipt, JSON.stringify(credit)]);
      await client.query(ending);
      if (status)
        response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(credit));
    };
  const gate = await serve(store, { ...receiptSettings(url), lease: "1500ms" });
  script.push(handler("COMMIT", 201), handler("COMMIT", 500), handler("ROLLBACK", 500), handler("COMMIT"));
  const { orphaned, ...settled } = RECEIPT_WRITES;
  const outcomes = [];
  for (const write of Object.values(settled))
    outcomes.push((await send(gate, write)).headers["write-outcome"]);
  assert.deepEqual(outcomes, ["applied", "applied", "not-applied"]);
  const lost = assert.rejects(send(gate, orphaned));
  await until(async () => (await sql(url, "SELECT FROM credits")).length === 3, "the last commit");
  await gate.stop("SIGKILL");
  await lost;

  const { createGuard } = await import(resolve(release, "dist/library.js"));
  const guard = await createGuard({ store: join(folder, "worker.db"), defaults: SETTINGS.defaults });
  await client.query("BEGIN");
  for (const [options, value] of Object.values(FUNCTIONS))
    if (!(value instanceof Error)) await guard.once({ ...options, transaction: client }, () => value);
  await client.query("COMMIT");
  await Promise.all([guard.close(), client.end()]);
}

async function writeSqlite(name, write) {
  const file = join(folder, `${name}.db`);
  await write(file);
  const db = new Database(file);
  db.exec("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
  db.close();
  writeFileSync(output(`${name}.db`), readFileSync(file));
  return file;
}

async function writeRedis(name, write) {
  // Without compression, `strings` shows all that the dump holds.
  const redis = await farm.server(["rdbcompression no"]);
  await write(redis.url);
  await redis.call("SAVE");
  const dump = join(redis.folder, "dump.rdb");
  assert.equal(readFileSync(dump, "latin1").slice(0, 9), "REDIS0010", "use redis-server 7.0");
  copyFileSync(dump, output(`${name}.rdb`));
  return redis.url;
}

async function writePostgres(name, write) {
  const { url } = await postgresFarm.server();
  await write(url);
  const dump = execFileSync("pg_dump", ["--inserts", "--no-owner", url], { env: PROGRAM_ENV });
  writeFileSync(
    output(`${name}.sql`),
    String(dump)
      .replace(/^(--|\\).*\n/gm, "")
      .replace(/\n{3,}/g, "\n\n"),
  );
  return url;
}

try {
  await once(api.listen(0, "127.0.0.1"), "listening");
  const isFirst = commit === "5401493";
  const writers = { sqlite: writeSqlite, redis: writeRedis, ...(!isFirst && { postgres: writePostgres }) };
  for (const [name, writeStore] of Object.entries(writers)) {
    await saveListing(await writeStore(name, fill), `${name}.json`);
    if (!isFirst) await writeStore(`${name}-later`, fillWithLater);
  }
  if (!isFirst && commit !== "dd1ce75") {
    await writeSqlite("mcp", (store) => callOverStdio({ ...USUAL_MCP_SETTINGS, store }));
    await writePostgres("receipts", (url) => writeSqlite("receipts", (store) => fillReceipts(url, store)));
  }
} finally {
  for (const child of children) child.kill("SIGKILL");
  api.close();
  api.closeAllConnections();
  await Promise.all([farm.stop(), postgresFarm.stop()]);
  rmSync(folder, { recursive: true, force: true });
}
