import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect, inject, onTestFinished, test } from "vitest";
import { createGuard } from "../../src/library.ts";
import { ADMIN } from "../support/admin.ts";
import { startApi } from "../support/api.ts";
import { collector, startGateway } from "../support/gateway.ts";
import { sql } from "../support/postgres-farm.ts";
import { CLI, run } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import {
  BYTES,
  FUNCTIONS,
  LATER_WRITES,
  SETTINGS,
  STDIO_CALLS,
  STDIO_SERVER,
  STDIO_SETTINGS,
  send,
  WRITES,
} from "./cases.ts";

export const pinned = (name) => readFileSync(new URL(name, import.meta.url));

export const restoredPostgres = (dump) => async () => {
  const name = `upgrade_${randomUUID().replaceAll("-", "")}`;
  await sql(inject("postgresUrl"), `CREATE DATABASE ${name}`);
  const url = inject("postgresUrl").replace(/\w+$/, name);
  await sql(url, String(pinned(dump)));
  return url;
};

const REPLAYS = {
  plain: [201, '{"id":"ord_1","replayed":true}'],
  minted: [201, '{"id":"ord_2","request_id":"MINTED","replayed":true}'],
  bigId: [201, '{"id":9007199254740993,"replayed":true}'],
  gzip: [201, '{"id":"rep_1","rows":3,"replayed":true}'],
  binary: [200, BYTES.toString("latin1")],
  anonymous: [201, '{"id":"sig_1","replayed":true}'],
  cookie: [201, '{"id":"cart_1","replayed":true}'],
  tenant: [201, '{"id":"inv_1","replayed":true}'],
  patchOn: [200, '{"on":true,"replayed":true}'],
  patchOff: [200, '{"on":false,"replayed":true}'],
  query: [202, '{"id":"exp_1","replayed":true}'],
  form: [200, '{"id":"ch_1","replayed":true}'],
  ifMatch: [200, '{"id":"pub_1","replayed":true}'],
  retried: [201, '{"id":"pay_1","replayed":true}'],
  aliased: [201, '{"id":"tic_1","replayed":true}'],
  confirmed: [200, '{"id":"out_1","replayed":true}'],
  mutation: [200, '{"data":{"refund":{"id":"re_1"}},"extensions":{"replayed":true}}'],
};

const UNKNOWN = ["killed", "toolError", "reset", "failed"];

const plainBytes = ({ headers, bytes }) =>
  headers["content-encoding"] === "gzip" ? gunzipSync(bytes) : bytes;

/** Each protocol has its own place for the reason of a refusal. */
const reasonOf = ({ body }) =>
  body?.reason ?? body?.errors?.[0].extensions.code ?? body?.result?._meta?.["writegate/reason"];

/** Today's gateway on a store that the release wrote. `copyStore` gives each test a copy of its own. */
export function upgradeSuite(listingFile, copyStore) {
  // Minted ids and times differ between the stores, so each has the release's own listing beside it.
  const listing = JSON.parse(pinned(listingFile));
  // The first release noted no sessions, and read no SDK's own request id.
  const isFirst = listingFile.startsWith("5401493");
  const writes = Object.entries(WRITES).map(([name, write]) => ({ name, listed: listing[name], ...write }));
  const nameOf = ({ write }) => writes.find(({ listed }) => listed.write === write)?.name;

  async function start(defaults = {}) {
    const api = await startApi();
    const gate = await startGateway({
      ...SETTINGS,
      ...ADMIN,
      defaults: { ...SETTINGS.defaults, ...defaults },
      upstream: api.url,
      store: await copyStore(),
    });
    const names = async (query) => (await gate.admin.list(query)).map(nameOf);
    const lookUp = ({ listed, request: { token, headers } }, changes = {}) =>
      gate.get(`/.well-known/writegate/writes/${listed.content_key}`, { token, headers, ...changes });
    return { api, gate, names, lookUp };
  }

  const writeHeadersOf = ({ listed, unknown, attempts = 1 }) => ({
    "content-key": listed.content_key,
    "write-outcome": unknown ? "unknown" : "applied",
    "write-attempt": String(attempts + 1),
  });

  test("by request id, an applied write is replayed and an unknown one is held", async () => {
    const { api, gate } = await start();
    for (const write of writes) {
      const { name, listed, unknown } = write;
      const answer = await send(gate, write, { id: listed.request_id });
      expect(answer.headers, name).toMatchObject(writeHeadersOf(write));
      expect(answer.headers["idempotent-replayed"], name).toBe(unknown ? undefined : "true");
      expect(reasonOf(answer), name).toBe(unknown ? "outcome_unknown" : undefined);
      if (unknown) expect(answer.status, name).toBe(name === "toolError" ? 200 : 409);
      else if (name !== "tool") {
        const text = plainBytes(answer).toString("latin1").replace(listed.request_id, "MINTED");
        expect([answer.status, text], name).toEqual(REPLAYS[name]);
      }
    }
    expect([api.writes, api.reads]).toEqual([[], []]);
  });

  test("by content, an applied write is a duplicate and an unknown one is held", async () => {
    const { api, gate } = await start();
    for (const write of writes.filter(({ undone }) => !undone)) {
      const { name, listed, unknown, apiId } = write;
      const answer = await send(gate, write, { id: undefined });
      // Since 6b7177b, a store remembers that the caller of a confirmed write never got its answer.
      const isOwed = name === "confirmed" && listingFile.startsWith("6b7177b");
      const duplicate = (name === "tool" && isFirst) || isOwed ? undefined : "self_duplicate";
      expect(answer.headers, name).toMatchObject(writeHeadersOf(write));
      expect(reasonOf(answer), name).toBe(unknown ? "outcome_unknown" : duplicate);
      expect(answer.status, name).toBe(
        ["mutation", "tool", "toolError"].includes(name) || isOwed ? 200 : 409,
      );
      expect(answer.headers["idempotency-key"] === listed.request_id, name).toBe(name !== "anonymous");
      if (apiId) expect(answer.text, name).toMatch(new RegExp(`"(writegate/)?id":${apiId}`));
    }
    expect([api.writes, api.reads]).toEqual([[], []]);
  });

  test("a replay has the first answer's headers, and is decoded for a caller that needs it", async () => {
    const { api, gate } = await start();
    const { headers } = await send(gate, WRITES.plain);
    expect([headers.location, headers.etag, headers["set-cookie"]]).toEqual([
      "/orders/ord_1",
      '"v1"',
      undefined,
    ]);
    expect((await send(gate, WRITES.binary)).headers["content-type"]).toBe("application/octet-stream");
    expect((await send(gate, WRITES.gzip, { headers: {} })).body).toEqual({
      id: "rep_1",
      rows: 3,
      replayed: true,
    });
    expect(api.writes).toEqual([]);
  });

  test.each(isFirst ? [["K-tool"], [undefined]] : [["K-tool"]])(
    "a tool call with the request id %s gets its result",
    async (id) => {
      const { api, gate } = await start();
      const body = { ...WRITES.tool.request.body, id: "later" };
      expect((await send(gate, WRITES.tool, { id, body })).body).toMatchObject({
        id: "later",
        result: {
          content: [{ text: expect.stringContaining("already done") }, { text: "Booked" }],
          structuredContent: { id: "bk_1" },
          _meta: { "writegate/replayed": true },
        },
      });
      expect(api.writes).toEqual([]);
    },
  );

  test("a request id is still bound to its content, and an alias to its first write", async () => {
    const { api, gate } = await start();
    const reused = await send(gate, WRITES.plain, { body: { item: "milk" } });
    expect([reused.status, reused.body.reason, reused.body.id]).toEqual([422, "request_id_reused", "ord_1"]);
    // Only the alias can refuse other content: the same content would match without it.
    const other = await send(gate, WRITES.aliased, { id: "K-second", body: { title: "No water" } });
    expect([other.status, other.body.reason, other.body.id]).toEqual([422, "request_id_reused", "tic_1"]);
    const same = await send(gate, WRITES.aliased, { id: "K-second" });
    expect([same.status, same.text]).toEqual(REPLAYS.aliased);
    expect(api.writes).toEqual([]);
  });

  test("a retry is recognised although the release did not read its form, or its SDK's request id", async () => {
    const { api, gate } = await start({ ignore: ["/nonce"] });
    expect((await send(gate, WRITES.form)).text).toBe(REPLAYS.form[1]);
    expect((await send(gate, WRITES.form, { id: undefined })).body).toMatchObject({
      reason: "self_duplicate",
      id: "ch_1",
    });
    const paypal = await send(gate, WRITES.minted, { headers: { "paypal-request-id": "p1" } });
    expect(paypal.body).toMatchObject(isFirst ? { reason: "self_duplicate", id: "ord_2" } : { id: 1 });
    expect(api.writes).toHaveLength(isFirst ? 0 : 1);
  });

  test("another caller collides, and learns nothing", async () => {
    const { api, gate, lookUp } = await start();
    for (const write of writes.filter(({ undone }) => !undone)) {
      const { name, listed, apiId } = write;
      const secrets = [listed.request_id, listed.caller, apiId?.replaceAll('"', "")].filter(Boolean);
      const answer = await send(gate, write, { token: "bob", id: undefined });
      expect(reasonOf(answer), name).toBe("third_party_collision");
      for (const secret of secrets)
        expect(JSON.stringify(answer.headers) + answer.text, name).not.toContain(secret);
      const guess = await send(gate, write, { token: "bob", id: listed.request_id });
      expect(reasonOf(guess), name).toBe("third_party_collision");
      expect((await lookUp(write, { token: "bob" })).status, name).toBe(404);
    }
    expect(api.writes).toEqual([]);
  });

  test("what was undone, and what is another tenant's, does not stand in a write's way", async () => {
    const { api, gate } = await start();
    await send(gate, WRITES.patchOn, { id: undefined });
    await gate.send("DELETE", "/orders/ord_1");
    await send(gate, WRITES.plain, { id: undefined });
    await send(gate, WRITES.tenant, { headers: { "x-tenant-id": "other" } });
    expect(api.writes.map(({ method, url }) => `${method} ${url}`)).toEqual([
      "PATCH /lamps/a%40b",
      "DELETE /orders/ord_1",
      "POST /orders",
      "POST /invoices",
    ]);
  });

  test("a caller can look up each of its writes", async () => {
    const { api, lookUp } = await start();
    for (const write of writes) {
      const { name, listed, unknown, apiId } = write;
      const { status, body, text } = await lookUp(write);
      expect([status, body.outcome, body.in_progress, body.request_id], name).toEqual([
        200,
        unknown ? "unknown" : "applied",
        unknown ? false : undefined,
        name === "anonymous" ? undefined : listed.request_id,
      ]);
      expect(/"id":([^,}]+)/.exec(text)?.[1], name).toBe(apiId);
    }
    expect([api.writes, api.reads]).toEqual([[], []]);
  });

  test("an operator sees every write as the release showed it", async () => {
    const { gate, names } = await start();
    const newestFirst = Object.keys(WRITES).reverse();
    const listed = await gate.admin.list();
    expect(listed).toMatchObject(
      newestFirst.map((name) => ({ ...listing[name], caller: expect.any(String) })),
    );
    // Callers are shown under a secret of the store's, so only which of them are equal stays.
    const firstOfItsCaller = (items) =>
      items.map(({ caller }) => items.findIndex((each) => each.caller === caller));
    expect(firstOfItsCaller(listed)).toEqual(firstOfItsCaller(newestFirst.map((name) => listing[name])));
    expect(await names({ outcome: "unknown" })).toEqual(UNKNOWN);
    expect(await names({ outcome: "applied" })).toEqual(
      newestFirst.filter((name) => !UNKNOWN.includes(name)),
    );
    expect(await names({ outcome: "in-flight" })).toEqual([]);
  });

  test("an operator finds each write by its request id, its content key and the API's id", async () => {
    const { names } = await start();
    for (const { name, listed, apiId } of writes) {
      for (const find of [listed.request_id, listed.content_key, apiId?.replaceAll('"', "")].filter(Boolean))
        expect(await names({ find }), find).toEqual([name]);
    }
  });

  test("an operator can settle the unknown writes", async () => {
    const { api, gate, names } = await start();
    const decisions = [
      await gate.admin.resolve(listing.killed, { outcome: "applied", id: "tr_3" }),
      await gate.admin.resolve(listing.failed, { outcome: "applied", id: "tr_1" }),
      await gate.admin.resolve(listing.reset, { outcome: "not-applied" }),
    ];
    expect(decisions.map(({ status }) => status)).toEqual([204, 204, 204]);
    expect(await names({ outcome: "unknown" })).toEqual(["toolError"]);
    expect((await send(gate, WRITES.killed)).body).toEqual({ id: "tr_3", replayed: true });
    expect((await send(gate, WRITES.failed)).body).toEqual({ id: "tr_1", replayed: true });
    expect((await send(gate, WRITES.reset)).status).toBe(201);
    expect(api.writes.map(({ body }) => String(body))).toEqual(['{"amount":2}']);
  });
}

/** The same for what the first release could not store. */
export function laterSuite(copyStore) {
  test("a sealed answer is replayed to its caller alone, and so is a write with a session cookie", async () => {
    const api = await startApi();
    const gate = await startGateway({ ...SETTINGS, upstream: api.url, store: await copyStore() });
    const replays = [];
    for (const write of Object.values(LATER_WRITES)) replays.push((await send(gate, write)).body);
    const sealed = { id: "key_1", secret: "s3cr3t-0123456789abcdef", replayed: true };
    expect(replays).toEqual([sealed, sealed, { id: "note_1", replayed: true }]);
    expect((await send(gate, LATER_WRITES.sealedByCaller, { token: "bob" })).text).not.toContain("s3cr3t");
    expect(api.writes).toEqual([]);
  });

  test("a function's value is replayed, and its failure is held", async () => {
    const guard = await createGuard(
      { store: await copyStore(), defaults: SETTINGS.defaults },
      { journal: collector(), log: collector() },
    );
    onTestFinished(guard.close);
    for (const [name, [options, value]] of Object.entries(FUNCTIONS)) {
      const result = await guard.once(options, () => "ran again").catch(({ reason }) => reason);
      expect(result, name).toEqual(value instanceof Error ? "outcome_unknown" : { value, replayed: true });
    }
  });

  test("a call over stdio is replayed, and its failure is held", async () => {
    expect(await textsOverStdio({ ...STDIO_SETTINGS, store: await copyStore() })).toEqual([
      expect.stringMatching(/already done.*Ran refund/s),
      expect.stringMatching(/may have taken effect.*Ran subscribe/s),
    ]);
  });
}

/** Makes the pinned calls again through `writegate mcp`, and returns the text of each result. */
export async function textsOverStdio(settings) {
  const file = scratch("stdio.json", JSON.stringify(settings));
  const { stdout } = await run(
    process.execPath,
    [CLI, "mcp", "--config", file, "--journal", scratch("journal"), "--", ...STDIO_SERVER],
    {
      env: { PATH: process.env.PATH, SHOP_TOKEN: "ann" },
      input: STDIO_CALLS.map((call) => `${JSON.stringify(call)}\n`).join(""),
    },
  );
  return stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .sort((a, b) => a.id - b.id)
    .map(({ result }) => result.content.map(({ text }) => text).join());
}
