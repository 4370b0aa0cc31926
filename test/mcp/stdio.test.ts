import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getDefaultEnvironment } from "@modelcontextprotocol/sdk/client/stdio.js";
import {
  CallToolResultSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
  LoggingMessageNotificationSchema,
  ResultSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { describe, expect, onTestFinished, test } from "vitest";
import { CLI, ROOT, run, writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { host, textOf, through, verdictOf } from "./host.ts";

const ORDER = { order: 41 };
const STRICT = { preset: "strict" };

function shop(settings = undefined) {
  const folder = scratch();
  const path = (name) => join(folder, name);
  const linesIn = (name) =>
    existsSync(path(name)) ? readFileSync(path(name), "utf8").split("\n").slice(0, -1) : [];
  const yaml = typeof settings === "string" ? settings : JSON.stringify(settings);
  const flags = settings ? ["--config", scratch("writegate.yaml", yaml)] : [];
  const command = through(path("store.db"), [process.execPath, `${ROOT}test/mcp/shop.mjs`, folder], flags);
  const rows = () => linesIn("rows").length;
  return {
    path,
    command,
    rows,
    connect: (options) => host(command, options),
    hold: () => writeFileSync(path("hold"), ""),
    release: () => rmSync(path("hold")),
    committed: (count) => expect.poll(rows).toBe(count),
    journal: () => linesIn("store.db.journal").map((line) => JSON.parse(line)),
  };
}

/** Calls `refund`, and cancels once the server has committed it. */
async function giveUp(server, agent) {
  server.hold();
  const stop = new AbortController();
  const pending = agent.call("refund", ORDER, { signal: stop.signal });
  await server.committed(1);
  stop.abort();
  await expect(pending).rejects.toThrow();
  await agent.client.ping();
}

/** The command with bare pipes. */
function started([program, ...args]) {
  const child = spawn(program, args, { env: getDefaultEnvironment() });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "" };
  child.stdout.on("data", (chunk) => {
    output.stdout += chunk;
  });
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\r\n`);
  const refund = (id, args = ORDER) =>
    send({ id, method: "tools/call", params: { name: "refund", arguments: args } });
  const messages = () =>
    output.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return { child, send, refund, messages, exited: once(child, "close") };
}

describe("a call runs once", () => {
  test("if it is dispatched twice, at once or one after the other", async () => {
    const server = shop();
    const { call } = await server.connect();
    const both = await Promise.all([call("refund", ORDER), call("refund", ORDER)]);
    expect(both.map(verdictOf).sort()).toEqual(["ran", "replayed"]);
    expect(textOf(both.find((each) => verdictOf(each) === "replayed"))).toMatch(
      /^This call did not run now.*\nRefunded: r1$/,
    );
    expect([verdictOf(await call("refund", ORDER)), server.rows()]).toEqual(["self_duplicate", 1]);
  });

  test.each(["the same", "a new"])("if its host gives up, and %s process calls again", async (which) => {
    const server = shop();
    const first = await server.connect();
    await giveUp(server, first);
    server.release();
    const retry = await (which === "a new" ? await server.connect() : first).call("refund", ORDER);
    expect([verdictOf(retry), server.rows(), existsSync(server.path("aborted"))]).toEqual([
      "replayed",
      1,
      false,
    ]);
  });

  test("if its host goes away, and the journal tells the report", async () => {
    const server = shop();
    server.hold();
    const { child, refund, exited } = started(server.command);
    refund(1);
    await server.committed(1);
    child.stdin.end();
    child.stdout.destroy();
    child.kill("SIGTERM");
    server.release();
    await exited;
    expect(textOf(await (await server.connect()).call("refund", ORDER))).toMatch(
      /first call\..*\nRefunded: r1/,
    );
    await expect
      .poll(() => server.journal().map(({ verdict }) => verdict))
      .toEqual(["forwarded", "replayed"]);
    expect((await writegate(["report", server.path("store.db.journal")])).stdout).toContain("refund");
  });

  test("if the server dies in it, whose exit status is passed on", async () => {
    const server = shop();
    const { send, exited } = started(server.command);
    send({ id: 1, method: "tools/call", params: { name: "crash", arguments: ORDER } });
    expect(await exited).toEqual([7, null]);
    const retry = await (await server.connect()).call("crash", ORDER);
    expect([verdictOf(retry), textOf(retry), server.rows()]).toEqual([
      "outcome_unknown",
      expect.stringContaining("the server ended"),
      1,
    ]);
  });

  test("but for each account that the environment names", async () => {
    const server = shop(STRICT);
    const verdicts = [];
    for (const token of ["ann", "bob", "ann"])
      verdicts.push(
        verdictOf(await (await server.connect({ env: { SHOP_TOKEN: token } })).call("refund", ORDER)),
      );
    expect(verdicts).toEqual(["ran", "third_party_collision", "replayed"]);
  });
});

test("two servers that differ in their environment stand apart, but not by the terminal that started them", async () => {
  const server = shop();
  await giveUp(server, await server.connect({ env: { DATABASE_URI: "staging", TERM_SESSION_ID: "1" } }));
  server.release();
  const verdictIn = async (env) => verdictOf(await (await server.connect({ env })).call("refund", ORDER));
  expect([
    await verdictIn({ DATABASE_URI: "live" }),
    await verdictIn({ DATABASE_URI: "staging", TERM_SESSION_ID: "2" }),
  ]).toEqual(["ran", "replayed"]);
});

test.each([[undefined], [{ preset: "strict", defaults: { modelMayRepeat: true } }]])(
  "under %j, a person whom the environment names is shown nothing of another's call",
  async (settings) => {
    const server = shop(settings);
    const [alice, bob] = await Promise.all(
      ["alice", "bob"].map((name) => server.connect({ env: { DESK_USER: name } })),
    );
    await alice.call("refund", ORDER);
    const refusal = await bob.call("refund", ORDER);
    expect([verdictOf(refusal), /r1\b|already done/.test(JSON.stringify(refusal))]).toEqual([
      "outcome_unknown",
      false,
    ]);
    expect(textOf(await alice.call("refund", ORDER))).toContain("Refunded: r1");
    await bob.call("writegate_allow", { ticket: refusal._meta["writegate/ticket"] });
    expect(textOf(await bob.call("refund", ORDER))).toBe("Refunded: r2");
  },
);

test("a question that is declined frees no other call that runs beside it", async () => {
  const server = shop(STRICT);
  const { client, call } = await server.connect({ capabilities: { elicitation: { form: {} } } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "decline" }));
  server.hold();
  const refund = call("refund", ORDER);
  await server.committed(1);
  await call("wipe");
  server.release();
  await refund;
  expect([verdictOf(await call("refund", ORDER)), server.rows()]).toEqual(["replayed", 1]);
});

describe("all else passes", () => {
  test("requests from the server, progress, notifications and standard error", async () => {
    const { client, call, output } = await shop().connect({ capabilities: { roots: {} } });
    const heard = [];
    client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///a" }] }));
    client.setNotificationHandler(LoggingMessageNotificationSchema, ({ params }) => heard.push(params.data));
    const result = await call("chatty", {}, { onprogress: ({ progress }) => heard.push(progress) });
    expect([textOf(result), heard]).toEqual(["file:///a", [1, "working"]]);
    await expect.poll(() => output.stderr).toContain("a line of the server's\n");
  });

  test("lines as they are, in their order", async () => {
    const lines = [
      '{"jsonrpc":"2.0","method":"a","params":{"n":9007199254740993,"t":"\u2028é"}}',
      "not JSON",
      `{"method":"b","params":"${"x".repeat(1e5)}"}`,
    ];
    const [program, ...args] = through(scratch("store.db"), [
      process.execPath,
      "-e",
      "process.stdin.pipe(process.stdout)",
    ]);
    const input = `${lines.join("\n")}\n`;
    expect(await run(program, args, { input })).toMatchObject({ code: 0, stdout: input });
  });

  test("a signal", async () => {
    const { child, send, messages, exited } = started(shop().command);
    send({ id: 1, method: "ping" });
    await expect.poll(messages).toEqual([{ jsonrpc: "2.0", id: 1, result: {} }]);
    child.kill("SIGINT");
    expect(await exited).toEqual([null, "SIGINT"]);
  });

  test("two calls under one id each get their own result", async () => {
    const server = shop();
    server.hold();
    const { refund, messages } = started(server.command);
    for (const order of [1, 2]) {
      refund(5, { order });
      await server.committed(order);
    }
    server.release();
    await expect.poll(messages).toHaveLength(2);
    expect(
      messages()
        .map(({ id, result }) => `${id} ${textOf(result)}`)
        .sort(),
    ).toEqual(["5 Refunded: r1", "5 Refunded: r2"]);
  });

  test("under onCancel: stop, a cancellation does too, and the call is unknown", async () => {
    const server = shop({ defaults: { onCancel: "stop" } });
    const agent = await server.connect();
    await giveUp(server, agent);
    await expect.poll(() => existsSync(server.path("aborted"))).toBe(true);
    expect([verdictOf(await agent.call("refund", ORDER)), server.rows()]).toEqual(["outcome_unknown", 1]);
  });
});

describe("a model", () => {
  const AGENT = { agent: 7 };

  test("is shown the first error, and can repeat its call with the ticket, once", async () => {
    const server = shop();
    const { call, tools } = await server.connect();
    expect(tools.at(-1).name).toBe("writegate_allow");
    await call("subscribe", AGENT);
    await call("count");
    const held = await call("subscribe", AGENT);
    const ticket = held._meta["writegate/ticket"];
    expect(textOf(held)).toMatch(
      new RegExp(`^This call did not run now.*\n.*Provisioning failed. Try again.\n.*${ticket}`),
    );

    const allow = async (text) => (await call("writegate_allow", { ticket: text })).isError;
    expect([
      await allow(ticket.replace(/.$/, "x")),
      await allow(`${ticket.slice(0, 32)}${"0".repeat(12)}`),
    ]).toEqual([true, true]);
    expect(await allow(` ${ticket.toUpperCase()}`)).toBe(false);
    expect(
      (await Promise.all([call("subscribe", AGENT), call("subscribe", AGENT)])).map(verdictOf).sort(),
    ).toEqual(["outcome_unknown", "ran"]);
    expect([await allow(ticket), verdictOf(await call("subscribe", AGENT)), server.rows()]).toEqual([
      true,
      "outcome_unknown",
      2,
    ]);
    await expect
      .poll(() => server.journal().filter(({ verdict }) => verdict === "allowed"))
      .toMatchObject([{ request_id: held._meta["writegate/request_id"] }]);
  });

  test("cannot use another caller's ticket", async () => {
    const server = shop();
    const [ann, bob] = await Promise.all(
      ["ann", "bob"].map((token) => server.connect({ env: { SHOP_TOKEN: token } })),
    );
    await ann.call("subscribe", AGENT);
    const ticket = (await ann.call("subscribe", AGENT))._meta["writegate/ticket"];
    expect((await bob.call("writegate_allow", { ticket })).isError).toBe(true);
    expect(verdictOf(await ann.call("subscribe", AGENT))).toBe("outcome_unknown");
  });

  test.each([
    [undefined, "ran"],
    [STRICT, "outcome_unknown"],
  ])(
    "under %j, after a closed tool's failure and another's success in any session, gets: %s",
    async (settings, verdict) => {
      const server = shop(settings);
      const [agent, other] = [await server.connect(), await server.connect()];
      const verdicts = async () => [
        verdictOf(await agent.call("move", ORDER)),
        verdictOf(await agent.call("subscribe", AGENT)),
      ];
      await verdicts();
      await agent.call("count");
      await agent.call("move", { order: 42 });
      writeFileSync(server.path("down"), "");
      await agent.call("mkdir");
      rmSync(server.path("down"));
      expect(await verdicts()).toEqual(["outcome_unknown", "outcome_unknown"]);
      await other.call("mkdir");
      expect(await verdicts()).toEqual([verdict, "outcome_unknown"]);
      expect(await verdicts()).toEqual(["outcome_unknown", "outcome_unknown"]);
    },
  );

  test("under strict, gets no success for a call that others have overtaken, also in a new session", async () => {
    const server = shop(STRICT);
    const { call, tools } = await server.connect();
    await call("refund", ORDER);
    await call("count");
    expect(verdictOf(await call("refund", ORDER))).toBe("replayed");
    await call("refund", { order: 42 });
    for (const again of [await call("refund", ORDER), await (await server.connect()).call("refund", ORDER)]) {
      expect([verdictOf(again), again.isError, again._meta["writegate/ticket"]]).toEqual([
        "self_duplicate",
        true,
        undefined,
      ]);
      expect(textOf(again)).toMatch(/^This call did not run now.*\nThat first call returned: Refunded: r1\n/);
    }
    expect(tools.map(({ name }) => name)).not.toContain("writegate_allow");
  });

  test("that is shown only structuredContent gets the notice there, or else a refusal", async () => {
    const { call } = await shop(STRICT).connect();
    await call("open", ORDER);
    expect((await call("open", ORDER)).structuredContent).toEqual({
      id: "r1",
      writegate_notice: expect.stringMatching(/^This call did not run now/),
    });
    await call("closed", ORDER);
    const refusal = await call("closed", ORDER);
    expect([verdictOf(refusal), textOf(refusal)]).toEqual([
      "self_duplicate",
      expect.stringContaining("returned: Made r2"),
    ]);
  });

  test("that retries a tool which commits and fails gets the same instance, by the manual's probe", async () => {
    const [, recipe] = /```yaml\n(defaults:[^`]*list_instances[^`]*)```/.exec(
      readFileSync(`${ROOT}docs/mcp.md`, "utf8"),
    );
    const server = shop(recipe.replace("after: 5s", "after: 0"));
    const { call } = await server.connect();
    expect(textOf(await call("subscribe", AGENT))).toContain("Try again");
    await call("refund", ORDER);
    const retry = await call("subscribe", AGENT);
    expect([retry.isError, retry._meta["writegate/id"], textOf(retry), server.rows()]).toEqual([
      undefined,
      "r1",
      expect.stringContaining('"r1"'),
      2,
    ]);

    writeFileSync(server.path("down"), "");
    await call("subscribe", { agent: 8 });
    rmSync(server.path("down"));
    expect([verdictOf(await call("subscribe", { agent: 8 })), server.rows()]).toEqual(["ran", 3]);
  });
});

describe.each([[undefined], [STRICT]])("under %j", (settings) => {
  test("a call whose user declined is asked again", async () => {
    const server = shop(settings);
    const { client, call } = await server.connect({ capabilities: { elicitation: { form: {} } } });
    const actions = ["decline", "cancel", "accept"];
    client.setRequestHandler(ElicitRequestSchema, () => ({ action: actions.shift(), content: {} }));
    const results = [await call("wipe"), await call("wipe"), await call("wipe")];
    expect(results.map(textOf)).toEqual(["Nothing was wiped", "Nothing was wiped", "Wiped: r1"]);
  });

  test("a question that is declined frees no call that then succeeds", async () => {
    const server = shop(settings);
    const capabilities = { elicitation: { form: {} } };
    const agents = await Promise.all([0, 1].map(() => server.connect({ capabilities })));
    for (const { client } of agents)
      client.setRequestHandler(ElicitRequestSchema, () => ({ action: "decline" }));
    await agents[0].call("refund_with_receipt", ORDER);
    // A gateway stores a delivery just after it. Until then another process takes the two calls for concurrent ones.
    if (!settings) await agents[0].client.close();
    expect([
      verdictOf(await agents[settings ? 0 : 1].call("refund_with_receipt", ORDER)),
      server.rows(),
    ]).toEqual([settings ? "replayed" : "self_duplicate", 1]);
  });

  describe("a task", () => {
    const start = ({ client }, args = ORDER) =>
      client.request(
        { method: "tools/call", params: { name: "export", arguments: args, task: {} } },
        ResultSchema,
      );
    const resultOf = ({ client }, { task }, options = {}) =>
      client.experimental.tasks.getTaskResult(task.taskId, CallToolResultSchema, options);

    test("is in flight until its result has reached the host", async () => {
      const server = shop(settings);
      const agent = await server.connect();
      server.hold();
      const first = await start(agent);
      expect(verdictOf(await start(agent, { ...ORDER, note: "one more beside it" }))).toBe("ran");
      await expect(resultOf(agent, first, { timeout: 50 })).rejects.toThrow("timed out");
      await agent.client.ping();
      for (const _ of [1, 2]) expect((await start(agent)).task.taskId).toBe(first.task.taskId);
      expect(verdictOf(await start(agent, { ...ORDER, note: "in other words" }))).toBe("outcome_unknown");
      server.release();
      expect(textOf(await resultOf(agent, first))).toBe("Exported: r1");
      expect([verdictOf(await start(agent)), server.rows()]).toEqual(["self_duplicate", 2]);
    });

    test("that is refused gives the SDK the text and the ticket", async () => {
      const server = shop({ ...settings, defaults: { modelMayRepeat: true } });
      const { client, call } = await server.connect();
      const run = async () => {
        const messages = [];
        for await (const message of client.experimental.tasks.callToolStream({
          name: "export",
          arguments: ORDER,
        }))
          messages.push(message);
        return messages.at(-1).result;
      };
      writeFileSync(server.path("down"), "");
      await run();
      const refusal = await run();
      expect([refusal.isError, textOf(refusal)]).toEqual([true, expect.stringContaining("The disk is full")]);
      rmSync(server.path("down"));
      await call("writegate_allow", { ticket: /[\da-f]{44}/.exec(textOf(refusal))[0] });
      expect(textOf(await run())).toBe("Exported: r2");
    });

    test("that has been delivered stays applied when the server no longer has it", async () => {
      const server = shop(settings);
      const first = await server.connect();
      const started = await start(first);
      await resultOf(first, started);
      await first.client.close();
      const next = await server.connect();
      await expect(next.client.experimental.tasks.getTask(started.task.taskId)).rejects.toThrow();
      await expect(resultOf(next, started)).rejects.toThrow();
      expect([verdictOf(await start(next)), server.rows()]).toEqual(["self_duplicate", 1]);
    });

    test.each([
      [
        "is cancelled",
        "hold",
        (agent, { task }) => agent.client.experimental.tasks.cancelTask(task.taskId),
        "was cancelled",
      ],
      ["fails", "down", resultOf, "The disk is full"],
    ])("that %s is held", async (_name, file, end, said) => {
      const server = shop(settings);
      const agent = await server.connect();
      writeFileSync(server.path(file), "");
      await end(agent, await start(agent));
      const retry = await start(agent);
      expect([verdictOf(retry), textOf(retry), server.rows()]).toEqual([
        "outcome_unknown",
        expect.stringContaining(said),
        1,
      ]);
      rmSync(server.path(file));
    });

    test("that a restart has lost is unknown", async () => {
      const server = shop(settings);
      const first = await server.connect();
      await start(first);
      await first.client.close();
      const retry = await start(await server.connect());
      expect([verdictOf(retry), textOf(retry), server.rows()]).toEqual([
        "outcome_unknown",
        expect.stringContaining("has lost its task"),
        1,
      ]);
    });
  });
});

test.each(["reason", "note"])(
  "a call whose gateway is killed stops one with another %s, though it still looks in flight",
  async (name) => {
    const server = shop({ lease: "1500ms" });
    const next = await server.connect();
    server.hold();
    const { child, refund, exited } = started(server.command);
    refund(1, { ...ORDER, [name]: "it came late" });
    await server.committed(1);
    child.kill("SIGKILL");
    await exited;
    expect([
      verdictOf(await next.call("refund", { ...ORDER, [name]: "it was late" })),
      server.rows(),
    ]).toEqual(["outcome_unknown", 1]);
  },
);

test("calls that resemble each other and overlap both run, in one process or two", async () => {
  const server = shop({ lease: "3s" });
  const [one, other] = await Promise.all([server.connect(), server.connect()]);
  server.hold();
  const calls = [];
  for (const [agent, note] of [
    [one, "the first item"],
    [one, "the second item"],
    [other, "the third item"],
  ])
    await server.committed(calls.push(agent.call("refund", { ...ORDER, note })));
  server.release();
  expect((await Promise.all(calls)).map(verdictOf)).toEqual(["ran", "ran", "ran"]);
});

test("a server does not outlive a gateway that its host kills", async () => {
  const server = shop();
  const { call, client } = await server.connect();
  call("stubborn").catch(() => undefined);
  await expect
    .poll(() => existsSync(server.path("pid")) && readFileSync(server.path("pid"), "utf8"))
    .toMatch(/\d/);
  const status = `/proc/${readFileSync(server.path("pid"), "utf8")}/status`;
  await client.close();
  await expect.poll(() => !existsSync(status) || /zombie/.test(readFileSync(status, "utf8"))).toBe(true);
});

test("options that fit no tool get a warning that names the nearest", async () => {
  const tools = { refunds: {}, refund: { ignore: ["/reasons"] }, export: { ignore: ["/note"] } };
  const { output } = await shop({ defaults: { tools }, routes: [{ match: "POST /mcp" }] }).connect();
  await expect
    .poll(() => output.stderr.match(/warning: .*/g))
    .toEqual([
      expect.stringMatching(/routes has no effect here.* defaults\.tools/),
      expect.stringMatching(/no tool refunds\. The nearest is refund$/),
      expect.stringMatching(/tools\.refund: \/reasons has no effect.* The nearest is reason$/),
    ]);
});

test("with no flags, an owner sees the held calls, finds one by its ticket, and settles it", async () => {
  const [state, folder] = [scratch(), scratch()];
  const env = { XDG_STATE_HOME: state };
  const { call } = await host(
    [process.execPath, CLI, "mcp", "--", process.execPath, `${ROOT}test/mcp/shop.mjs`, folder],
    { env },
  );
  await call("subscribe", { agent: 7 });
  await call("move", ORDER);
  const ticket = (await call("subscribe", { agent: 7 }))._meta["writegate/ticket"];
  await call("refund", ORDER);
  const writes = async (...args) => (await writegate(["writes", ...args], { env, cwd: folder })).stdout;
  expect((await writes("list")).trim().split("\n").slice(1)).toEqual([
    expect.stringMatching(/\dZ +unknown +move on shop \(node shop\.mjs\) .*"No such folder"$/),
    expect.stringMatching(/\dZ +unknown +subscribe on shop .*"Provisioning failed\. Try again\."$/),
    expect.stringMatching(/applied +refund on shop/),
  ]);
  expect(await writes("list", "--store", join(state, "writegate/mcp.db"))).toBe(await writes("list"));
  expect(JSON.parse(await writes("list", "--find", ticket, "--json"))).toMatchObject([
    { operation: "subscribe" },
  ]);
  expect(await writes("resolve", ticket, "--not-applied")).toContain("The next retry will be sent");
  expect(verdictOf(await call("subscribe", { agent: 7 }))).toBe("ran");
});

test("with no flag, the store and the journal lie in the state folder, and hold no password of the command line", async () => {
  const state = scratch();
  const command = [
    process.execPath,
    CLI,
    "mcp",
    "--",
    process.execPath,
    `${ROOT}test/mcp/shop.mjs`,
    scratch(),
    "hunter2",
  ];
  const { call, client, output } = await host(command, { env: { XDG_STATE_HOME: state } });
  await call("refund", ORDER);
  await client.close();
  const kept = ["mcp.db", "mcp.db.journal"].map((name) =>
    readFileSync(join(state, "writegate", name), "latin1"),
  );
  expect([kept.map((text) => text.includes("refund")), (kept + output.stderr).includes("hunter2")]).toEqual([
    [true, true],
    false,
  ]);
  expect(output.stderr).not.toContain("warning");
});

test.each([
  [["mcp"], "name the server behind --"],
  [["mcp", "node", "server.js"], "name the server behind --"],
  [["mcp", "--", "no-such-server"], "cannot start no-such-server: it is not on the PATH"],
  [["mcp", "--preset", "lax", "--", "node"], "--preset: preset: use strict or transparent"],
])("%j says what is wrong", async (args, message) => {
  const { code, stdout, stderr } = await writegate(args, {
    env: { ...process.env, XDG_STATE_HOME: scratch() },
  });
  expect([code, stdout, stderr]).toEqual([2, "", expect.stringContaining(message)]);
});
