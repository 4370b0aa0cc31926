import { expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { guarded } from "../support/gateway.ts";

const routes = [
  { match: "POST /ignoring", ignore: ["/why"] },
  { match: "POST /only", only: ["/n"] },
];

/** The path, two bodies, whether their keys are equal, and what the explanation says. */
const CASES = [
  ["/a", '{"n":1}', '{"n":1}', true, "byte for byte"],
  ["/a", '{"n":100,"m":"\\u0061"}', '\ufeff{\r\n"m":"a", "n":1e2}', true, "only in spelling"],
  ["/a", '{"n":1,"m":null}', '{"n":1}', true, "nulls: omit"],
  ["/a", '["e\u0301"]', '["\u00e9"]', true, "unicode: nfc"],
  ["/a", "[0.1]", "[0.10000000000000001]", true, "numbers: jcs"],
  ["/ignoring", '{"n":1,"why":"a"}', '{"n":1,"why":"b"}', true, "ignores /why"],
  ["/ignoring", '{"n":1,"why":null}', '{"n":1}', true, "More than one"],
  ["/only", '{"n":1,"m":1}', '{"n":1,"m":2}', true, "only /n"],
  ["/a", "[9007199254740992]", "[9007199254740993]", false, "one place"],
  ["/a", '{"n":5,"n":9}', '{"n":9}', false, 'A is compared byte for byte, because .*"n" is repeated'],
  ["/a", "{}", "{oops", false, "B has no key.* at byte 1"],
];

test("two bodies get the keys that the proxy gives them, and the reason", async () => {
  const { gate } = await guarded({}, { ...ADMIN, routes });
  for (const [resource, a, b, equal, reason] of CASES) {
    const { body } = await gate.admin.call("POST", "compare", { resource, a, b });
    expect(body).toMatchObject({ equal, reasons: [expect.stringMatching(reason)] });
    const keyOf = async (text) => (await gate.post(resource, text)).headers["content-key"];
    expect([body.a.key, body.b.key]).toEqual([await keyOf(a), await keyOf(b)]);
  }
});

test("differences are named by their pointers, with every digit, and only the first 20", async () => {
  const { gate } = await guarded({}, ADMIN);
  const compare = async (a, b, more = {}) =>
    (await gate.admin.call("POST", "compare", { a, b, ...more })).body;
  const { differences } = await compare(
    '{"a/b":[1,9007199254740992],"gone":null,"same":{"x":1},"kind":[]}',
    '{"a/b":[1,9007199254740993,2],"same":{"x":1.0},"kind":{}}',
    { operation: "patch" },
  );
  expect(differences).toEqual([
    { pointer: "/a~1b/1", a: "9007199254740992", b: "9007199254740993" },
    { pointer: "/a~1b/2", a: null, b: "2" },
    { pointer: "/gone", a: "null", b: null },
    { pointer: "/kind", a: "[]", b: "{}" },
  ]);
  expect((await compare("[]", JSON.stringify(Array(1000).fill(0)))).differences).toHaveLength(20);
  const deep = (value) => `${"[".repeat(512)}${value}${"]".repeat(512)}`;
  expect((await compare(deep(1), deep(2))).differences).toHaveLength(1);
  expect((await compare("{}", "{}", { operation: "PUT" })).reasons[1]).toContain("both would be sent");
});

const FORM = "application/x-www-form-urlencoded";
const multipart = (boundary, fields) =>
  `${fields.map(([name, value]) => `--${boundary}\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n${value}\r\n`).join("")}--${boundary}--\r\n`;
const FIELDS = Object.entries({ item: "tea", count: "2" });

// biome-ignore format: one case a row
test.each([
  ["fields in another order", {}, "/orders", FORM, "item=tea&count=2", "count=2&item=%74ea", true],
  ["another CSRF token", {}, "/orders", FORM, "item=tea&csrf_token=a", "item=tea&csrf_token=b", true],
  ["another value", {}, "/orders", FORM, "item=tea&count=2", "count=3&item=tea", false],
  ["an ignored field", { ignore: ["/note"] }, "/orders", FORM, "item=tea&note=a", "item=tea&note=b", true],
  ["fields whose order has a meaning", {}, "/orders", FORM, "a[][x]=1&a[][y]=2", "a[][y]=2&a[][x]=1", false],
  ["forms: bytes", { forms: "bytes" }, "/orders", FORM, "item=tea&count=2", "count=2&item=tea", false],
  ["parts in another order", {}, "/orders", "multipart/form-data; boundary=b", multipart("b", FIELDS), multipart("b", FIELDS.toReversed()), true],
  ["a login", {}, "/login", FORM, "user=ann&password=p", "password=p&user=ann", false],
])("with %s, the comparison says what the gateway does", async (_name, options, resource, type, a, b, isOneWrite) => {
  const { api, gate } = await guarded(options, ADMIN);
  const { equal, reasons } = (await gate.admin.call("POST", "compare", { resource, content_type: type, a, b })).body;
  for (const body of [a, b]) await gate.post(resource, body, { headers: { "content-type": type } });
  expect([equal && !reasons.join().includes("both would be sent"), api.writes.length === 1]).toEqual([isOneWrite, isOneWrite]);
});

test("a query parameter that the route ignores is no part of the keys", async () => {
  const { gate } = await guarded({ ignoreQuery: ["_"] }, ADMIN);
  const { body } = await gate.admin.call("POST", "compare", { resource: "/a?_=1", a: "1", b: "2" });
  expect(body.a.key).toBe((await gate.post("/a?_=2", "1")).headers["content-key"]);
});
