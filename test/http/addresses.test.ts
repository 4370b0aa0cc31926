import { expect, test } from "vitest";
import { answers } from "../support/api.ts";
import { guarded, newStore } from "../support/gateway.ts";

test.each([
  ["", "API/files/1?sig=a%2fb", "GATE/files/1?sig=a%2fb"],
  ["", "API", "GATE/"],
  ["", "/files/1", "/files/1"],
  ["", "files/1", "files/1"],
  ["", "https://example.com/files/1", "https://example.com/files/1"],
  ["", "API0/files/1", "API0/files/1"],
  ["/v1", "API/v1/files/1", "GATE/files/1"],
  ["/v1", "/v1/files/1", "/files/1"],
  ["/v1", "API/v10/files/1", "API/v10/files/1"],
  ["/v1", "/v1//example.com", "/v1//example.com"],
])("under the base path %j, the Location %s becomes %s", async (base, given, expected) => {
  const { api, another } = await guarded();
  const gate = await another({ upstream: api.url + base, ...newStore() });
  const filled = (text) => text.replace("API", api.url).replace("GATE", gate.url);
  const answer = answers(201, {}, { Location: filled(given) });
  api.next(answer, answer);
  const seen = [
    await gate.get("/a"),
    await gate.post("/a", {}, { id: "K1" }),
    await gate.post("/a", {}, { id: "K1" }),
  ];
  expect(seen.map(({ headers }) => headers.location)).toEqual(Array(3).fill(filled(expected)));
});

test("a replay's Location names the gateway that replays it", async () => {
  const { api, gate, another } = await guarded();
  const other = await another();
  api.next(answers(201, {}, { Location: `${api.url}/files/1` }));
  await gate.post("/a", {}, { id: "K1" });
  expect((await other.post("/a", {}, { id: "K1" })).headers.location).toBe(`${other.url}/files/1`);
});

const SIGNED = { authorization: "AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host, Signature=b" };
const OWN_PAGE = { host: "app.test", origin: "http://app.test" };

test.each([
  [{}, SIGNED, 403, 1],
  [{ observe: true }, SIGNED, 403, 1],
  [{}, OWN_PAGE, 403, 1],
  [{}, OWN_PAGE, 401, 0],
  [{}, SIGNED, 404, 0],
  [{}, { origin: "http://other.test" }, 403, 0],
  [{}, {}, 403, 0],
  [{ preserveHost: true }, SIGNED, 403, 0],
])(
  "under %j, %j and a %i give %i warnings about preserveHost",
  async (settings, headers, status, warnings) => {
    const { gate } = await guarded({}, settings, { usually: answers(status) });
    for (const _ of [1, 2]) await gate.post("/a", {}, { headers });
    expect(gate.outputs.log.text.match(/warning: .*preserveHost/g) ?? []).toHaveLength(warnings);
  },
);

test("transparent passes the caller's Host, and sites on one gateway stay apart", async () => {
  const { api, gate } = await guarded({}, { preset: "transparent" });
  for (const host of ["a.test:1", "A.test:2", "b.test:1"])
    await gate.post("/a", {}, { id: "K1", headers: { host } });
  expect(api.writes.map(({ headers }) => headers.host)).toEqual(["a.test:1", "b.test:1"]);
});
