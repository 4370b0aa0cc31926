import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { contentKey } from "../../src/key/index.ts";
import { startApi } from "../support/api.ts";
import { clientOf } from "../support/client.ts";
import { run, serve, writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

describe("writegate key", () => {
  test("keys standard input or a file, as the library does", async () => {
    const key = contentKey({ operation: "PATCH", resource: "/a", body: { n: 1 } });
    const flags = ["key", "--operation", "patch", "--resource", "/a", "--ignore", "/why"];
    const body = '\ufeff{\r\n"why": "x", "n": 1.0}\r\n';
    const expected = { code: 0, stdout: `${key}\n`, stderr: "" };
    expect(await writegate(flags, { input: body })).toEqual(expected);
    expect(await writegate([...flags, scratch("body.json", body)])).toEqual(expected);
  });

  test.each([
    ['{"b":1.0,"c":null,"a":"\u009b"}', /form +json\ncanonical +\{"a":"\\u009b","b":1\}\n/],
    ['{"n":5,"n":9}', /form +bytes:application\/json\nwhy .*the name "n" is repeated/],
  ])("--explain shows what became of %j", async (input, expected) => {
    expect((await writegate(["key", "--explain"], { input })).stdout).toMatch(expected);
  });
});

test.each([
  [["--help"], 0, "writegate serve --upstream URL"],
  [["serve", "--help"], 0, "--observe"],
  [["key"], 1, "invalid_json: expected a name in double quotes but found 'o' at byte 1"],
  [["key", "missing.json"], 2, "cannot read the body"],
  [["key", "--nulls", "drop"], 2, 'nulls must be "omit" or "keep"'],
  [["srve"], 2, 'there is no command "srve"'],
  [["serve"], 2, "name the API with --upstream URL"],
  [["serve", "--port", "1"], 2, "Unknown option '--port'. See writegate serve --help"],
  [["serve", "--config", "missing.yaml"], 2, "cannot read missing.yaml"],
  [["serve", "--upstream", "http://127.0.0.1:1", "--store", "."], 1, "it is not a file"],
])("%j exits with %i and says %s", async (args, code, message) => {
  const result = await writegate(args, { input: "{oops", cwd: scratch() });
  expect(result.code).toBe(code);
  expect(code === 0 ? result.stdout : result.stderr).toContain(message);
  expect(result.stderr).not.toMatch(/\n +at /);
});

test("serve starts by naming its address, store and policy, and a second one names the clash", async () => {
  const api = await startApi();
  const cwd = scratch();
  const gate = await serve(["--upstream", api.url, "--observe"], { cwd });
  expect(gate.output.stderr).toMatch(/^writegate listening on .*writegate\.db.*mode observe, window 5m/s);
  expect([gate.output.stdout, existsSync(`${cwd}/writegate.db`)]).toEqual(["", true]);

  const clash = await writegate(["serve", "--upstream", api.url, "--listen", new URL(gate.url).host], {
    cwd,
  });
  expect([clash.code, clash.stderr]).toEqual([2, expect.stringContaining("address already in use")]);
});

test("the demo's lines do what they say, and its link opens the console's API", async () => {
  const gate = await serve(["--demo"]);
  await expect.poll(() => gate.output.stderr).toContain("nothing was paid twice");
  const results = [];
  for (const line of gate.output.stderr.match(/^(curl|WRITEGATE_ADMIN_TOKEN)\b.*/gm)) {
    const { stdout } = await run("sh", ["-c", line], { env: { ...process.env, no_proxy: "*" } });
    results.push(line.startsWith("curl") ? JSON.parse(stdout) : stdout);
  }
  expect(results).toMatchObject([
    { id: "re_1" },
    { id: "re_1", replayed: true },
    { reason: "self_duplicate", id: "re_1" },
    { reason: "third_party_collision" },
    [{ id: "re_1" }],
    { reason: "upstream_lost" },
    { reason: "outcome_unknown" },
    [{ id: "po_1" }],
    expect.stringContaining('is applied, with the id "po_1"'),
    { id: "po_1", replayed: true },
  ]);
  const [, url, token] = /console is at (\S+)\/#token=(\S+)/.exec(gate.output.stderr);
  expect((await clientOf(url).get("/api/writes", { token })).body.writes).toHaveLength(2);
});

test("the demo uses a token of the user's own, and does not print it", async () => {
  const gate = await serve(["--demo"], { env: { WRITEGATE_ADMIN_TOKEN: "hunter2" } });
  await expect.poll(() => gate.output.stderr).toContain("nothing was paid twice");
  const [, url] = /console is at (\S+)/.exec(gate.output.stderr);
  expect((await clientOf(url).get("/api/writes", { token: "hunter2" })).status).toBe(200);
  expect(gate.output.stderr).not.toContain("hunter2");
});
