import fc from "fast-check";
import { expect, test } from "vitest";
import { JsonDocument } from "../../src/json/document.ts";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const BIG = "9007199254740993";

test("a 64-bit number keeps its digits wherever it stands, also in the beginning of a body", () => {
  const level = fc.record({ before: fc.json(), after: fc.json(), inList: fc.boolean() });
  const wrap = ([inner, pointer], { before, after, inList }) =>
    inList
      ? [`[${before},${inner},${after}]`, `/1${pointer}`]
      : [`{"a":${before},"id":${inner},"z":${after}}`, `/id${pointer}`];
  fc.assert(
    fc.property(fc.array(level, { minLength: 1, maxLength: 4 }), (levels) => {
      const [text, pointer] = levels.reduce(wrap, [BIG, ""]);
      expect(new JsonDocument(Buffer.from(text)).textAt(pointer)).toBe(BIG);
      expect(new JsonDocument(Buffer.from(text.slice(0, -1)), true).textAt(pointer)).toBe(BIG);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("neighbouring 64-bit request ids behind a nested value are two writes, and the API's id stays whole", async () => {
  const usually = answers(201, `{"lines":[1],"id":${BIG}}`);
  const { api, gate } = await guarded({ requestIdFrom: "/id" }, {}, { usually });
  for (const id of [BIG, "9007199254740992"]) await gate.post("/a", `{"event":{"n":1},"id":${id}}`);
  expect(api.writes).toHaveLength(2);
  expect((await gate.post("/a", { event: { n: 1 } })).text).toContain(`"id":${BIG}`);
});

test.each([
  [`{"id":"first","id":${BIG}}`, false, BIG],
  [`{"id":{ "shard":"a \\" b",\n"row":[ ${BIG} ] }}`, false, `{"shard":"a \\" b","row":[${BIG}]}`],
  ['{"id":12', true, undefined],
  ['{"id":12,"na', true, "12"],
  ['{"id":{"a":1},"na', true, undefined],
  ['{id:12,"na', true, undefined],
  ['{"id":12,"na', false, undefined],
])("the id in %s (only a beginning: %s) is %s", (text, partial, id) => {
  expect(new JsonDocument(text, partial).textAt("/id")).toBe(id);
});
