import { expect, test } from "vitest";
import { idAsJson } from "../../src/admin/contract.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { answers, resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";

async function withCommand() {
  const { api, gate } = await guarded({}, ADMIN);
  const env = {
    ...process.env,
    WRITEGATE_ADMIN_TOKEN: TOKEN,
    WRITEGATE_ADMIN_LISTEN: new URL(gate.admin.url).host,
  };
  const writes = (line, more = {}) => writegate(["writes", ...line.split(" ")], { env: { ...env, ...more } });
  return { api, gate, writes };
}

test.each([
  ["41", "41"],
  [" 9007199254740993\r\n", "9007199254740993"],
  ["re_41", '"re_41"'],
  ['"41"', '"41"'],
  ["007", '"007"'],
  ["12e3", '"12e3"'],
  ["null", '"null"'],
  ['a"b', '"a\\"b"'],
])("the id typed as %j is %s", (typed, json) => {
  expect(idAsJson(typed)).toBe(json);
});

test("an operator lists the unknown writes and settles each", async () => {
  const { api, gate, writes } = await withCommand();
  api.next(resets, answers(500), answers(201, { id: "\u009b2J" }));
  const send = (row) => gate.post("/rows", { row }, { id: `K${row}` });
  for (const row of [1, 2, 3]) await send(row);

  const [table, json] = await Promise.all([
    writes("list --limit 2"),
    writes(`list --outcome Unknown --json --admin ${gate.admin.url}/`, { WRITEGATE_ADMIN_LISTEN: "" }),
  ]);
  expect(table.stdout).toMatch(
    /^WRITE .*\nw:\S+ .* applied .*id="\\u009b2J"\nw:\S+ .* unknown .*K2 +\(upstream: status 500\)\n$/,
  );
  expect(table.stderr).toContain("raise --limit");
  const unknown = JSON.parse(json.stdout);
  expect(unknown).toEqual(await gate.admin.list({ outcome: "unknown" }));

  const rulings = await Promise.all([
    writes(`resolve ${unknown[1].write} --applied --id 9007199254740993`),
    writes("resolve K2 --not-applied"),
    writes("forget K3"),
  ]);
  expect(rulings).toMatchObject(Array(3).fill({ code: 0, stderr: "" }));
  const shown = await Promise.all([
    writes("show 9007199254740993"),
    writes("show K1 --json"),
    writes("list --json --find K2"),
  ]);
  expect(shown.map(({ stdout }) => stdout)).toEqual([
    expect.stringMatching(/\nconfirmed_by +operator\nid +9007199254740993\n$/),
    expect.stringContaining('"id":9007199254740993}'),
    "[]\n",
  ]);
  const retries = [await send(1), await send(2), await send(3)];
  expect([retries.map(({ status }) => status), api.writes.length]).toEqual([[200, 201, 201], 5]);
});

test("list --json goes through every page", async () => {
  const { gate, writes } = await withCommand();
  for (let round = 0; round < 11; round++)
    await Promise.all(Array.from({ length: 10 }, (_, row) => gate.post("/rows", { round, row })));
  const items = JSON.parse((await writes("list --json")).stdout);
  expect(new Set(items.map(({ write }) => write)).size).toBe(110);
});

test("a mistake gets its cause, changes nothing, and never sends the token to the API", async () => {
  const { api, gate, writes } = await withCommand();
  api.next(resets, resets);
  for (const token of ["alice", "bob"]) await gate.post("/rows", { token }, { id: "K1", token });
  const before = await gate.admin.list();
  const { write } = before[0];

  const cases = [
    ["resolve K1 --not-applied", 1, `Name one by its handle:\nwritegate: ${write}`],
    ["show K2", 1, "no write has K2"],
    [`resolve ${write}`, 2, "either --applied or --not-applied"],
    [`resolve ${write} --not-applied --id 1`, 2, "--id goes with --applied"],
    [`forget ${write} --outcome applied`, 2, "forget takes no --outcome"],
    [`forget ${write}`, 1, "refused the token", { WRITEGATE_ADMIN_TOKEN: "other" }],
    ["list", 2, "in WRITEGATE_ADMIN_TOKEN", { WRITEGATE_ADMIN_TOKEN: "" }],
    [`forget ${write} --admin ${gate.url}`, 1, "is not an admin listener"],
  ];
  const results = await Promise.all(cases.map(([line, , , env]) => writes(line, env)));
  expect(results).toEqual(
    cases.map(([, code, says]) => ({ code, stdout: "", stderr: expect.stringContaining(says) })),
  );
  expect(await gate.admin.list()).toEqual(before);
  expect(JSON.stringify([api.reads, api.writes])).not.toContain(TOKEN);
});
