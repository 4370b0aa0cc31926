import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";
import { storedBytes } from "../support/stored.ts";

const SECRET = "Zq8sEcReTvAlUe0123456789";
const BODY = { name: "ci" };
const WEAK = /no lasting secret/g;

describe("an answer that holds a credential", () => {
  test.each([
    ["/apps", answers(201, { id: 1, client_secret: SECRET })],
    ["/apps", answers(201, { id: 1, data: { accessToken: SECRET } })],
    ["/apps", answers(201, { id: 1, key: SECRET })],
    ["/apps", answers(201, { id: 1, value: `sk_live_${SECRET}` })],
    ["/apps", answers(201, { id: 1, text: JSON.stringify({ api_key: SECRET }) })],
    ["/apps", answers(201, `<SecretAccessKey>${SECRET}</SecretAccessKey>`, { "Content-Type": "text/xml" })],
    ["/apps", answers(201, { id: 1 }, { Location: `/apps/1?api_key=${SECRET}` })],
    ["/apps", answers(201, { id: 1 }, { "X-Subject-Token": SECRET })],
    ["/apps", answers(201, { id: `ghp_${SECRET}` })],
    ["/apps", answers(201, { id: 1, pin: SECRET }), { secrets: { names: ["PIN"] } }],
    ["/users/ann/tokens", answers(201, { id: 1, sha1: SECRET })],
  ])("from %s replays whole, and is nowhere in clear (%#)", async (path, answer, more) => {
    const { api, gate, settings } = await guarded({ annotate: "headers" }, more);
    api.next(answer);
    const [first, retry] = [
      await gate.post(path, BODY, { id: "K1" }),
      await gate.post(path, BODY, { id: "K1" }),
    ];
    const seen = ({ status, text, headers }) => [status, text, headers.location, headers["x-subject-token"]];
    expect(seen(retry)).toEqual(seen(first));
    expect(String(seen(retry))).toContain(SECRET);
    await gate.journal(2);
    expect(storedBytes(settings.store) + gate.outputs.journal.text).not.toContain(SECRET);
    expect([api.writes.length, gate.outputs.log.text.match(WEAK)]).toEqual([1, null]);
  });

  test("is sealed when it is compressed, and under observe", async () => {
    const { api, gate, another, settings } = await guarded({}, { observe: true });
    const bytes = gzipSync(JSON.stringify({ id: 1, access_token: SECRET }), { level: 0 });
    api.next(answers(201, bytes, { "Content-Encoding": "gzip" }));
    await gate.post("/apps", BODY, { id: "K1" });
    await gate.journal(1);
    expect(storedBytes(settings.store)).not.toContain(SECRET);
    const enforcing = await another({ observe: false });
    expect((await enforcing.post("/apps", BODY, { id: "K1" })).body.access_token).toBe(SECRET);
  });

  test.each([
    [{}, { token: null }],
    [{ caller: "shared" }, {}],
    [{ caller: { headers: ["X-User-Id"] } }, { headers: { "x-user-id": "7" } }],
  ])("under %j, for %j, is sealed with the request, and the log says so once", async (options, caller) => {
    const { gate, settings } = await guarded(
      options,
      {},
      { usually: answers(201, { id: 1, token: SECRET }) },
    );
    for (const id of ["K1", "K1", "K2"])
      expect((await gate.post("/apps", BODY, { ...caller, id })).body.token).toBe(SECRET);
    expect(storedBytes(settings.store)).not.toContain(SECRET);
    expect(gate.outputs.log.text.match(WEAK)).toHaveLength(1);
  });
});

test("an ordinary answer is stored as it is", async () => {
  const usually = answers(201, { id: 1, key: "PROJ-1", total_tokens: 5, note: SECRET });
  const { gate, settings } = await guarded({}, {}, { usually });
  await gate.post("/issues", BODY);
  expect(storedBytes(settings.store)).toContain(SECRET);
});

test("storeKey seals every answer, and a gateway without it refuses and does not resend", async () => {
  const usually = answers(201, { id: 1, note: SECRET });
  const { api, gate, another, settings } = await guarded({}, { storeKey: "0123456789abcdef" }, { usually });
  const post = async (to) => (await to.post("/apps", BODY, { token: null, id: "K1" })).body;
  await post(gate);
  expect(await post(await another())).toEqual({ id: 1, note: SECRET, replayed: true });
  for (const storeKey of [undefined, "fedcba9876543210"])
    expect(await post(await another({ storeKey }))).toMatchObject({
      reason: "self_duplicate",
      id: 1,
      detail: expect.stringMatching(/was applied .* do not make it again.*storeKey.*formerStoreKeys/),
    });
  expect(storedBytes(settings.store) + gate.outputs.log.text).not.toMatch(
    new RegExp(`${SECRET}|0123456789abcdef|lasting`),
  );
  expect(api.writes).toHaveLength(1);
});

test.each([
  [
    "/a?page=2&session=S&pass=S&client_assertion=S&sig=S",
    "/a?client_assertion=***&page=2&pass=***&session=***&sig=***",
  ],
  ["/a?next=%2Fb%3Ftoken%3DS&q=ghp_S", "/a?next=***&q=***"],
  ["/bot123456:S/sendMessage", "/***/sendMessage"],
  ["/a;jsessionid=S/b", "/a;jsessionid=***/b"],
  ["/hooks/7/S/github?PIN2=S", "/hooks/7/***/github?PIN2=***"],
])("%s is stored and logged as %s", async (target, shown) => {
  const secrets = { names: ["pin2"], paths: ["/hooks/*/:secret"] };
  const { api, gate, settings } = await guarded({}, { secrets });
  const path = target.replace(/S(?!\w)/g, SECRET);
  await gate.post(path, BODY, { token: null });
  await gate.post(path, "{", { token: null });
  expect((await gate.post(path, BODY, { token: null })).body.reason).toBe("self_duplicate");
  expect((await gate.journal(3)).map(({ resource }) => resource)).toEqual([shown, shown, shown]);
  expect(storedBytes(settings.store)).not.toContain(SECRET);
  expect(api.writes.map(({ url }) => url)).toEqual([path]);
});

test("the journal's arguments have no password", async () => {
  const { gate } = await guarded({}, { journal: { arguments: true } });
  await gate.post("/users", { name: "ann", key: "A-1", login: { password: 'a"b' } });
  await gate.post("/users", "name=ann&password=x", {
    headers: { "content-type": "application/x-www-form-urlencoded" },
  });
  expect((await gate.journal(2)).map((line) => line.arguments)).toEqual([
    { name: "ann", key: "A-1", login: { password: "***" } },
    "name=ann&password=***",
  ]);
});
