import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { createGuard } from "../../src/library.ts";
import { CLI, ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

function start(cwd = scratch()) {
  const child = spawn(process.execPath, [CLI, "sidecar"], { cwd, stdio: ["pipe", "pipe", "ignore"] });
  const exited = once(child, "close").then(([code]) => code);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  child.stdin.on("error", () => undefined);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (message) =>
    child.stdin.write(`${typeof message === "string" ? message : JSON.stringify(message)}\n`);
  const next = async () => JSON.parse((await lines.next()).value);
  const ask = (message) => {
    send(message);
    return next();
  };
  return { child, exited, send, next, ask };
}

async function opened(settings = {}, more = {}) {
  const sidecar = start();
  expect(await sidecar.ask({ type: "open", protocol: 1, settings, ...more })).toMatchObject({
    type: "ready",
  });
  return sidecar;
}

const refund = (id, more = {}) => ({ type: "once", id, operation: "refund", input: '{"order":41}', ...more });

test("the conversation in the spec is what the sidecar says", async () => {
  const sidecar = start();
  const lines = readFileSync(`${ROOT}spec/sidecar.md`, "utf8").match(/^[<>] .*/gm);
  expect(lines).toHaveLength(8);
  for (const line of lines) {
    const message = JSON.parse(line.slice(2), (_, value) => (value === "…" ? expect.any(String) : value));
    if (line.startsWith(">")) sidecar.send(message);
    else expect(await sidecar.next()).toEqual(message);
  }
  sidecar.child.stdin.end();
  expect(await sidecar.exited).toBe(0);
});

test.each([
  [{ b: null, a: 2n ** 64n }, { input: '{"a": 18446744073709551616, "b": null}' }],
  ["text", { input: '"text"' }],
  [Buffer.from([0, 255]), { bytes: "AP8=" }],
  [undefined, {}],
])("the library's call with %o is the same write", async (input, sent) => {
  const store = scratch("writes.db");
  const guard = await createGuard({ store });
  await guard.once({ operation: "refund", input, caller: 7 }, () => "first");
  await guard.close();
  const sidecar = await opened({ store });
  const answer = await sidecar.ask({ type: "once", id: 1, operation: "refund", caller: "7", ...sent });
  expect(answer).toEqual({ type: "replayed", id: 1, value: '"first"', by: "content" });
});

test("a value keeps its digits, and the journal gets a line for each call", async () => {
  const journal = scratch("journal");
  const sidecar = await opened({}, { journal });
  const value = '{"id":9007199254740993}';
  await sidecar.ask(refund(1));
  await sidecar.ask({ type: "returned", id: 1, value });
  expect(await sidecar.ask(refund(2))).toMatchObject({ value });
  sidecar.child.stdin.end();
  await sidecar.exited;
  expect(readFileSync(journal, "utf8").match(/"verdict"/g)).toHaveLength(2);
});

test("the end of the input leaves a running function unknown, and a check settles it", async () => {
  const store = scratch("writes.db");
  const first = await opened({ store, lease: "1h" });
  const { effectKey } = await first.ask(refund(1));
  first.child.kill("SIGTERM");
  first.child.stdin.end();
  expect(await first.exited).toBe(0);

  const second = await opened({ store });
  expect(await second.ask(refund(1))).toMatchObject({ type: "refused", reason: "outcome_unknown" });
  expect(await second.ask(refund(2, { check: true, after: 0 }))).toEqual({ type: "check", id: 2 });
  expect(await second.ask({ type: "checked", id: 2 })).toMatchObject({ reason: "outcome_unknown" });
  await second.ask(refund(3, { check: true, after: 0 }));
  expect(await second.ask({ type: "checked", id: 3, value: "[]" })).toMatchObject({ type: "run", effectKey });
});

test("a call that is given up before it runs leaves the write free", async () => {
  const sidecar = await opened();
  sidecar.send(`${JSON.stringify(refund(1))}\n{"type":"threw","id":1,"notApplied":true}`);
  while ((await sidecar.next()).type !== "done");
  expect(await sidecar.ask(refund(2))).toMatchObject({ type: "run" });
});

test("a malformed line gets an error, and a line past the limit ends the sidecar", async () => {
  const sidecar = await opened();
  expect(await sidecar.ask("{")).toMatchObject({ kind: "protocol", message: "the line is not JSON" });
  expect(await sidecar.ask(refund(1, { requestID: "a" }))).toMatchObject({ kind: "protocol" });
  expect(await sidecar.ask(refund(1, { after: "soon" }))).toMatchObject({ id: 1, kind: "call" });
  expect(await sidecar.ask(refund(2, { input: "{" }))).toMatchObject({ id: 2, reason: "invalid_json" });
  expect((await sidecar.ask("x".repeat(2 ** 24 + 1))).message).toMatch(/longer than 16777216 bytes/);
  expect(await sidecar.exited).toBe(1);
});

test.each([
  [{ protocol: 2 }, "protocol", /speaks protocol 2, and this sidecar speaks 1/],
  [{ settings: { stor: "a.db" } }, "settings", /^stor: no such setting. Did you mean store/],
  [{ settings: { listen: 80 } }, "settings", /^listen: a sidecar has no socket/],
  [{ config: "absent.yaml" }, "settings", /absent.yaml/],
])("it does not open with %o", async (open, kind, message) => {
  const sidecar = start();
  const answer = await sidecar.ask({ type: "open", protocol: 1, ...open });
  expect(answer).toEqual({ type: "error", kind, message: expect.stringMatching(message) });
  expect(await sidecar.exited).toBe(1);
});
