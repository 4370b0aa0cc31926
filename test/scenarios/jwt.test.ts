import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { CompactSign, exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { loadSettings } from "../../src/config/load.ts";
import { contentKey } from "../../src/key/index.ts";
import { answers, hangs, json, resets, startApi } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";
import { scratch } from "../support/scratch.ts";

const SEAT = { seat: "14C" };
const LOOKUP = `/.well-known/writegate/writes/${contentKey({ operation: "POST", resource: "/bookings", body: SEAT })}`;
const EXPECTED = { issuer: "https://id.example", audience: "bookings" };
const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;

let tokens = 0;

/** A signing key. No two of its tokens are alike. */
async function newKey(kid, alg = "ES256") {
  const { publicKey, privateKey } = await generateKeyPair(alg);
  const signText = (text) =>
    new CompactSign(Buffer.from(text)).setProtectedHeader({ alg, kid }).sign(privateKey);
  const sign = (claims = {}) => signText(JSON.stringify({ ...usualClaims(), ...claims }));
  return { jwk: { ...(await exportJWK(publicKey)), kid }, sign, signText };
}

function usualClaims() {
  return {
    iss: EXPECTED.issuer,
    aud: EXPECTED.audience,
    sub: "alice",
    exp: inSeconds(3600),
    jti: `t${tokens++}`,
  };
}

const key = await newKey("one");
const setOf = (...keys) => ({ keys: keys.map(({ jwk }) => jwk) });

/** A gateway that takes its keys from a server. Only the caller's identity stands between a retry and a second write. */
async function behindIssuer(rule = {}, caller = {}, options = {}) {
  const issuer = await startApi({ usually: ({ response }) => issuer.answer({ response }) });
  issuer.publish = (...keys) => {
    issuer.answer = ({ response }) => json(response, 200, setOf(...keys));
  };
  issuer.publish(key);
  const jwt = { jwks: `${issuer.url}/keys`, ...EXPECTED, ...rule };
  const { api, gate, another } = await guarded({
    others: "allow",
    onDuplicate: "replay",
    caller: { jwt, ...caller },
    ...options,
  });
  const book = async (token, headers = {}, id = "K1") =>
    gate.post("/bookings", SEAT, { token: await token, id, headers });
  const idsOf = async (...attempts) => {
    const ids = [];
    for (const [token, headers] of attempts.map((attempt) => [attempt].flat()))
      ids.push((await book(token, headers, null)).body.id);
    return ids;
  };
  return { api, gate, another, issuer, jwt, book, idsOf };
}

function skipAhead(clock, ms) {
  const now = clock.now.bind(clock);
  const spy = vi.spyOn(clock, "now").mockImplementation(() => now() + ms);
  onTestFinished(() => spy.mockRestore());
}

test.each(["RS256", "PS256", "ES256", "EdDSA"])(
  "a refreshed %s token is the same caller, on any gateway",
  async (alg) => {
    const { api, gate, another, issuer, book } = await behindIssuer();
    const signer = await newKey("k", alg);
    issuer.publish(signer);
    const token = await signer.sign();
    await book(token);
    expect((await book(signer.sign())).body).toEqual({ id: 1, replayed: true });
    const other = await another();
    const headers = { authorization: `bearer   ${await signer.sign()}` };
    expect((await other.post("/bookings", SEAT, { headers })).body).toMatchObject({ id: 1, replayed: true });
    expect((await book(signer.sign({ sub: "bob" }))).body).toEqual({ id: 2 });

    expect([api.writes.length, api.writes[0].headers.authorization]).toEqual([2, `Bearer ${token}`]);
    expect(issuer.reads.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
    expect(JSON.stringify(await gate.journal(3)) + gate.outputs.log.text).not.toMatch(/alice|eyJ/);
  },
);

test("a token that does not verify is a caller of its own, and learns nothing", async () => {
  const { api, gate, book } = await behindIssuer({}, {}, { others: "collide" });
  await book(key.sign());
  const [head, , signature] = (await key.sign({ sub: "bob" })).split(".");
  const wrong = await Promise.all([
    (await newKey("one")).sign(),
    (await newKey("other")).sign(),
    [head, (await key.sign()).split(".")[1], signature].join("."),
    new UnsecuredJWT(usualClaims()).encode(),
    new SignJWT(usualClaims())
      .setProtectedHeader({ alg: "HS256", kid: "one" })
      .sign(Buffer.from(JSON.stringify(key.jwk))),
    key.sign({ iss: "https://other.example" }),
    key.sign({ aud: "payments" }),
    key.sign({ aud: undefined }),
    key.sign({ exp: inSeconds(-3600) }),
    key.sign({ exp: "never" }),
    key.sign({ nbf: inSeconds(3600) }),
    key.signText("[]"),
    "alice",
    "a.b.c",
  ]);
  const seen = await Promise.all(
    wrong.map((token) => Promise.all([book(token), gate.get(LOOKUP, { token })])),
  );
  for (const [write, lookup] of seen)
    expect([write.body.reason, write.body.id, lookup.status]).toEqual([
      "third_party_collision",
      undefined,
      404,
    ]);
  expect(api.writes).toHaveLength(1);
  expect(gate.outputs.log.text).toContain('because its "aud" claim is wrong or missing');
});

describe("a token near the ends of its life, which the API may still accept,", () => {
  test("is refused once it has expired, and the refreshed one gets the replay", async () => {
    const { api, book } = await behindIssuer();
    const token = await key.sign({ exp: inSeconds(100) });
    await book(token);
    skipAhead(Date, 120_000);
    expect(await book(token)).toMatchObject({
      status: 401,
      body: { reason: "token_expired" },
      headers: { "www-authenticate": 'Bearer error="invalid_token"' },
    });
    expect((await book(key.sign())).body).toEqual({ id: 1, replayed: true });
    expect(api.writes).toHaveLength(1);
  });

  test("is forgotten once no API would take it", async () => {
    const { book } = await behindIssuer({}, {}, { others: "collide", window: "1h" });
    const token = await key.sign({ exp: inSeconds(100) });
    await book(token);
    skipAhead(Date, 500_000);
    expect((await book(token)).body.reason).toBe("third_party_collision");
  });

  test("waits until it is valid, give or take a clock's error", async () => {
    const { api, book, idsOf } = await behindIssuer();
    const early = await book(key.sign({ nbf: inSeconds(200) }));
    expect([early.body.reason, early.headers["retry-after"] > 100]).toEqual(["identity_unavailable", true]);
    expect(await idsOf(key.sign({ nbf: inSeconds(5) }), key.sign())).toEqual([1, 1]);
    expect(api.writes).toHaveLength(1);
  });
});

describe("claims", () => {
  test("a claim that names nobody leaves each token a caller of its own", async () => {
    const { idsOf } = await behindIssuer();
    const pairs = [undefined, null, "", true, ["a"], { a: 1 }].flatMap((sub) => [
      key.sign({ sub }),
      key.sign({ sub }),
    ]);
    expect(await idsOf(...pairs, pairs[0])).toEqual([...pairs.map((_, at) => at + 1), 1]);
  });

  test("numbers keep all their digits", async () => {
    const { idsOf } = await behindIssuer({ issuer: undefined, audience: undefined, claim: "uid" });
    const ids = ["9007199254740993", "9007199254740992", "9007199254740993", "0", "0"];
    expect(await idsOf(...ids.map((uid) => key.signText(`{"uid":${uid},"a":1}`)))).toEqual([1, 2, 1, 3, 3]);
  });

  test("one name from two issuers is two callers", async () => {
    const { idsOf } = await behindIssuer({ issuer: undefined });
    expect(await idsOf(key.sign(), key.sign({ iss: "b" }), key.sign())).toEqual([1, 2, 1]);
  });

  test.each([
    ["https://example.com/org", (org) => ({ "https://example.com/org": org })],
    ["/org/id", (id) => ({ org: { id } })],
  ])("tenants named by %s share nothing", async (tenantClaim, claimsFor) => {
    const { gate, book, idsOf } = await behindIssuer({ tenantClaim }, {}, { others: "collide" });
    const orgs = ["a", "b", undefined, ["a"], "a", undefined];
    expect(await idsOf(...orgs.map((org) => key.sign(claimsFor(org))))).toEqual([1, 2, 3, 4, 1, 3]);
    expect(await idsOf([key.sign(claimsFor("a")), { "x-tenant-id": "t" }])).toEqual([5]);
    expect((await book(key.sign({ sub: "bob", ...claimsFor("a") }))).body.reason).toBe(
      "third_party_collision",
    );
    expect(gate.outputs.log.text).toContain(`a token has no "${tenantClaim}" claim`);
  });

  test("named headers and cookies count beside the token, verified or not", async () => {
    const { idsOf } = await behindIssuer({}, { headers: ["X-User"], cookies: ["s"] });
    const [one, two] = [{ "x-user": "1" }, { "x-user": "2" }];
    const verified = [one, two, one, { ...one, cookie: "s=1" }].map((headers) => [key.sign(), headers]);
    expect(await idsOf(...verified)).toEqual([1, 2, 1, 3]);
    expect(await idsOf(["x", one], ["y", one], [null, one], ["x", one], [null, one])).toEqual([
      4, 5, 6, 4, 6,
    ]);
  });

  test("naming Authorization as well does not undo the claims", async () => {
    const { idsOf } = await behindIssuer({}, { headers: ["Authorization"] });
    expect(await idsOf(key.sign(), key.sign())).toEqual([1, 1]);
  });
});

describe("the key server", () => {
  test.each([
    ["resets", resets],
    ["hangs", hangs],
    ["answers 500", answers(500, setOf(key))],
    ["redirects", answers(302, "", { Location: "/keys" })],
    ["sends a page", answers(200, "<html>")],
    ["sends other JSON", answers(200, { issuer: "x" })],
    ["sends no keys", answers(200, { keys: [] })],
    ["sends too much", answers(200, { ...setOf(key), more: "x".repeat(2 ** 21) })],
  ])("%s: nothing is sent, and the retry succeeds later", async (_name, fault) => {
    const { api, gate, issuer, book, idsOf } = await behindIssuer();
    issuer.next(fault);
    expect(await book(key.sign())).toMatchObject({
      status: 503,
      body: { reason: "identity_unavailable", retryable: true },
    });
    expect([api.writes.length, gate.outputs.log.text]).toEqual([
      0,
      expect.stringContaining("cannot get the keys"),
    ]);
    skipAhead(performance, 1000);
    expect(await idsOf(key.sign(), key.sign())).toEqual([1, 1]);
  });

  test("is down: old keys go on verifying, an unknown key waits, and API keys pass", async () => {
    const { api, gate, issuer, book, idsOf } = await behindIssuer();
    await book(key.sign());
    issuer.stop();
    skipAhead(performance, 3_600_000);
    expect(await idsOf(key.sign())).toEqual([1]);
    await expect.poll(() => gate.outputs.log.text).toContain("ECONNREFUSED");
    expect(await idsOf(key.sign(), "an-api-key", key.sign({ iss: "b" }))).toEqual([1, 2, 3]);
    expect((await book((await newKey("two")).sign())).status).toBe(503);
    expect(api.writes).toHaveLength(3);
  });

  test.each([
    ["a new kid", "one", "two"],
    ["the same kid", "one", "one"],
    ["no kid", undefined, undefined],
  ])(
    "rotates to a key with %s just after a fetch: a burst of retries shares one more",
    async (_name, ...kids) => {
      const { api, issuer, book } = await behindIssuer();
      const [old, next] = await Promise.all(kids.map((kid) => newKey(kid)));
      const retries = await Promise.all(Array.from({ length: 12 }, () => next.sign()));
      issuer.publish(old);
      await book(old.sign());
      issuer.publish(old, next);
      for (const { body } of await Promise.all(retries.map((token) => book(token))))
        expect(body).toEqual({ id: 1, replayed: true });
      expect(api.writes).toHaveLength(1);
      // On a slow machine the burst may straddle the beginning of a fetch.
      expect(issuer.reads.length).toBeLessThanOrEqual(3);
    },
  );

  test("withdraws a key: its tokens stop verifying, remembered ones too", async () => {
    const { issuer, book } = await behindIssuer({}, {}, { others: "collide" });
    const token = await key.sign();
    await book(token);
    issuer.publish(await newKey("two"));
    skipAhead(performance, 301_000);
    await expect.poll(async () => (await book(token)).body.reason).toBe("third_party_collision");
  });

  test("is asked once for routes that repeat a rule, and a signature is checked once", async () => {
    const { another, issuer, jwt } = await behindIssuer();
    const gate = await another({
      routes: ["POST /a", "POST /b"].map((match) => ({ match, caller: { jwt } })),
    });
    const verify = vi.spyOn(crypto.subtle, "verify");
    onTestFinished(() => verify.mockRestore());
    const token = await key.sign();
    for (const path of ["/a", "/b", "/c"]) await gate.post(path, SEAT, { token });
    await gate.get(LOOKUP, { token });
    expect([issuer.reads.length, verify.mock.calls.length]).toEqual([1, 1]);
  });

  test("is down in observe mode: the write goes through", async () => {
    const { gate, issuer, book } = await behindIssuer({}, {}, { mode: "observe" });
    issuer.stop();
    expect((await book(key.sign())).body).toEqual({ id: 1 });
    expect(await gate.journal(1)).toMatchObject([{ verdict: "identity_unavailable", outcome: "applied" }]);
  });
});

test("a refreshed token finds its write, and a lookup without keys is never a no", async () => {
  const { gate, another, issuer, book } = await behindIssuer();
  await book(key.sign());
  expect((await gate.get(LOOKUP, { token: await key.sign() })).body).toMatchObject({
    id: 1,
    request_id: "K1",
  });
  expect((await gate.get(LOOKUP, { token: await key.sign({ sub: "bob" }) })).status).toBe(404);

  issuer.stop();
  const cold = await another({ routes: [{ match: "POST /hooks", caller: "shared" }] });
  const token = await key.sign();
  expect((await cold.get(LOOKUP, { token })).body.reason).toBe("identity_unavailable");
  const { headers } = await cold.post("/hooks", SEAT, { token });
  skipAhead(performance, 1000);
  expect((await cold.get(`/.well-known/writegate/writes/${headers["content-key"]}`, { token })).body.id).toBe(
    2,
  );
});

describe("settings", () => {
  const flags = { upstream: "http://127.0.0.1:3000" };

  test("the keys may stand inline", async () => {
    const { idsOf } = await behindIssuer({ jwks: setOf(key) });
    expect(await idsOf(key.sign(), key.sign(), (await newKey("one")).sign())).toEqual([1, 1, 2]);
  });

  test("a file of keys lies beside the settings, and is read again for a new key", async () => {
    const jwks = scratch("keys.json", `\ufeff${JSON.stringify(setOf(key))}\r\n`);
    const file = join(dirname(jwks), "gate.yaml");
    const caller = "caller: { jwt: { jwks: keys.json } }";
    writeFileSync(file, `defaults: { ${caller} }\nroutes: [{ match: POST /a, ${caller} }]`);
    const { defaults, routes } = loadSettings(flags, {}, file);
    expect([defaults.caller.jwt.jwks, routes[0].caller.jwt.jwks]).toEqual([jwks, jwks]);

    const { book, idsOf } = await behindIssuer({ jwks });
    await book(key.sign());
    const next = await newKey("two");
    writeFileSync(jwks, JSON.stringify(setOf(next)));
    skipAhead(performance, 1000);
    expect(await idsOf(next.sign())).toEqual([1]);
  });

  test.each([
    ["true", "jwt: use { jwks: https://"],
    ["{}", "jwt.jwks: use the URL of the issuer's keys"],
    ["{ jwks: 'ftp://127.0.0.1/keys' }", "jwt.jwks: use the URL"],
    ["{ jwks: 'http://me:hunter2@127.0.0.1/keys' }", "jwt.jwks: leave out the credentials"],
    ["{ jwks: id.example/keys }", "jwt.jwks: cannot read the file (ENOENT): use the URL"],
    ["{ jwks: gate.yaml }", "jwt.jwks: it is not JSON"],
    ["{ jwks: { keys: [] } }", "jwt.jwks.keys: use a key set with at least one key"],
    ["{ jwks: { keys: [{ kty: oct, k: hunter2 }] } }", "jwt.jwks.keys: use public keys only"],
    [
      "{ jwks: 'http://127.0.0.1/keys', audiance: a }",
      "jwt.audiance: no such setting. Did you mean audience?",
    ],
    ["{ jwks: 'http://127.0.0.1/keys', issuer: 5 }", "jwt.issuer: use a text"],
    ["{ jwks: 'http://127.0.0.1/keys', claim: /a~ }", "jwt.claim: use a claim's name"],
  ])("jwt: %s is refused with its place and the fix", (jwt, fix) => {
    const load = () => loadSettings(flags, {}, scratch("gate.yaml", `defaults:\n  caller:\n    jwt: ${jwt}`));
    expect(load).toThrow(`gate.yaml:3: defaults.caller.${fix}`);
    expect(load).not.toThrow("hunter2");
  });
});

test("a refreshed DPoP token is the same caller", async () => {
  const { idsOf } = await behindIssuer();
  const dpop = async () => [null, { authorization: `DPoP ${await key.sign()}`, dpop: await key.sign() }];
  expect(await idsOf(await dpop(), await dpop())).toEqual([1, 1]);
});

test.each([
  ["mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "book" } }],
  ["graphql", { query: "mutation { book }" }],
])("under %s, an expired token gets the 401 on which clients refresh it", async (protocol, body) => {
  const { api, gate } = await behindIssuer({}, {}, { protocol });
  const { status, headers } = await gate.post("/api", body, {
    token: await key.sign({ exp: inSeconds(-5) }),
  });
  expect([status, headers["www-authenticate"], api.writes]).toEqual([
    401,
    'Bearer error="invalid_token"',
    [],
  ]);
});
