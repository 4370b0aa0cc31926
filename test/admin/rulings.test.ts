import { expect, test } from "vitest";
import { loadSettings } from "../../src/config/load.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { answers, resets } from "../support/api.ts";
import { clientOf } from "../support/client.ts";
import { guarded } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";

const TOKENS = { ann: "anns-token", "bob@example.com": "bobs=token" };

async function withUnknown(ids, settings = ADMIN) {
  const rig = await guarded({ breaker: false }, settings, { usually: resets });
  const send = (id, path = "/refunds") => rig.gate.post(path, { id }, { id });
  for (const id of ids) await send(id);
  const writes = (token, ...args) =>
    writegate(["writes", ...args, "--admin", rig.gate.admin.url], { env: { WRITEGATE_ADMIN_TOKEN: token } });
  return { ...rig, send, writes };
}

test("a ruling's line names the token that was used, whatever the request says of its sender", async () => {
  const ids = ["K1", "K2", "K3", "K4", "K5"];
  const { gate, writes, settings } = await withUnknown(ids, { admin: { ...ADMIN.admin, tokens: TOKENS } });
  const [{ write }] = await gate.admin.list({ find: "K1" });
  const options = { token: TOKENS.ann, headers: { "write-process": "someone-else" } };
  await clientOf(gate.admin.url).post(`/api/writes/${write}/resolve`, { outcome: "applied" }, options);
  await writes(TOKENS["bob@example.com"], "forget", "K2");
  await writes(TOKEN, "resolve", "K3", "--not-applied");
  const direct = await writegate(["writes", "forget", "K4", "--store", settings.store]);
  await writes(TOKENS.ann, "resolve", "--all", "--applied", "--yes");

  const lines = await gate.journal(9);
  expect(lines.slice(5).map(({ operator }) => operator)).toEqual([
    "ann",
    "bob@example.com",
    "admin.token",
    "ann",
  ]);
  expect(JSON.parse(direct.stderr).operator).toBe("--store");
  expect(gate.outputs.journal.text + gate.outputs.log.text).not.toMatch(/someone-else|anns-token|bobs=token/);
});

test("named tokens need no admin.token, and a name is no token", async () => {
  const { gate } = await withUnknown([], { admin: { listen: "127.0.0.1:0", tokens: TOKENS } });
  const statusFor = async (token) => (await clientOf(gate.admin.url).get("/api/writes", { token })).status;
  expect(await Promise.all([TOKENS.ann, "ann", "undefined", null].map(statusFor))).toEqual([
    200, 401, 401, 401,
  ]);
});

test("keys and tokens can come from variables, and a mistake in them is named without repeating them", () => {
  const load = (env) =>
    loadSettings({ upstream: "http://127.0.0.1:1" }, { WRITEGATE_ADMIN_LISTEN: "9090", ...env });
  const keys = ["0123456789abcdef", "fedcba9876543210"];
  expect(
    load({
      WRITEGATE_ADMIN_TOKENS: " ann = anns-token, bob@example.com=bobs=token\r",
      WRITEGATE_FORMER_STORE_KEYS: keys.join(", "),
    }),
  ).toMatchObject({ admin: { tokens: TOKENS }, formerStoreKeys: keys });
  for (const [env, message] of [
    [{}, /admin\.token: .*WRITEGATE_ADMIN_TOKEN/],
    [{ WRITEGATE_ADMIN_TOKENS: "s3cret==" }, /admin\.tokens: use names and tokens/],
    [{ WRITEGATE_ADMIN_TOKENS: "ann=s3cret,bob=s3cret" }, /a token of its own/],
    [{ WRITEGATE_ADMIN_TOKENS: "ann=s3cret,ann=other" }, /admin\.tokens: use names and tokens/],
    [
      { WRITEGATE_ADMIN_TOKEN: "t", WRITEGATE_FORMER_STORE_KEYS: "s3cret" },
      /formerStoreKeys\[0\]: use a long random/,
    ],
  ]) {
    expect(() => load(env)).toThrow(message);
    expect(() => load(env)).not.toThrow("s3cret");
  }
});

test.each([
  ["plain", {}],
  ["sealed", { storeKey: "0123456789abcdef" }],
])("a later ruling keeps the %s answer or the id that it does not replace", async (_name, keys) => {
  const { gate, send } = await withUnknown(["K1", "K2"], { ...ADMIN, ...keys });
  const rule = async (find, ruling) =>
    gate.admin.resolve((await gate.admin.list({ find }))[0], { outcome: "applied", ...ruling });
  await rule("K1", { status: 202, body: { state: "paid" } });
  await rule("K1", { id: 7 });
  await rule("K2", { id: 8 });
  await rule("K2", { status: 202, body: { state: "paid" } });
  for (const id of ["K1", "K2"])
    expect(await send(id)).toMatchObject({ status: 202, body: { state: "paid" } });
  expect(await gate.admin.list()).toMatchObject([{ id: 8 }, { id: 7 }]);

  // A retry must not go on getting a body with the id that was wrong.
  await rule("K1", { correct: true, status: 201, body: { id: 70 } });
  expect(await rule("K1", { correct: true, id: 71 })).toMatchObject({
    status: 409,
    body: { detail: expect.stringContaining("--body") },
  });
  await rule("K1", { correct: true, status: 201, body: { id: 71 } });
  expect(await send("K1")).toMatchObject({ status: 201, body: { id: 71 } });
});

test("the command settles all but some causes, and only the route with the letter case that was typed", async () => {
  const { api, gate, send, writes } = await withUnknown(["reset"]);
  api.next(answers(504), answers(502), answers(503), answers(503));
  for (const id of ["504", "502", "503"]) await send(id);
  await send("other case", "/Refunds");
  const filters = "--route /refunds --except-cause 504 --except-cause econnreset".split(" ");
  const { stdout } = await writes(TOKEN, "resolve", "--all", "--not-applied", ...filters);
  expect(stdout).toContain("2 unknown writes");
  const command = /writegate writes (.*)/.exec(stdout)[1].split(" ");
  expect((await writes(TOKEN, ...command)).stdout).toContain("Settled 2 writes");
  expect((await gate.admin.list()).map((write) => write.request_id)).toEqual(["other case", "504", "reset"]);
});
