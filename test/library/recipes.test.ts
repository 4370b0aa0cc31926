import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { generateText, jsonSchema, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Queue } from "bullmq";
import OpenAI from "openai";
import Stripe from "stripe";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { WriteRefused } from "../../src/library.ts";
import { answers, json, resets, startApi } from "../support/api.ts";
import { hasRedis } from "../support/has-redis.ts";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { startGuard } from "./start.ts";

// Each recipe is run as the manual has it.

const MANUAL = ["worker", "library"].map((page) => readFileSync(`${ROOT}docs/${page}.md`, "utf8")).join("\n");
const codeWith = (text) =>
  [...MANUAL.matchAll(/```js\n(.*?)```/gs)].find(([, code]) => code.includes(text))[1];
const AsyncFunction = (async () => undefined).constructor;
const evaluate = (name, scope) =>
  new AsyncFunction(...Object.keys(scope), `${codeWith(`const ${name} =`)}; return ${name};`)(
    ...Object.values(scope),
  );

describe.runIf(hasRedis)("the queue recipe, on BullMQ", () => {
  /** The API honours no idempotency key, so each request that reaches it is a row. */
  async function startQueues() {
    const rows = [];
    const api = await startApi({
      usually: ({ request, response }) => {
        const [, effect, requestId] = request.url.split("/");
        if (request.method === "POST") rows.push({ effect, requestId });
        const at = rows.findIndex((row) => row.requestId === requestId);
        json(response, 200, at < 0 ? null : { id: `${effect}_${at + 1}` });
      },
    });
    const [prefix, store] = [randomUUID(), scratch("writes.db")];
    const connection = { host: "127.0.0.1", port: Number(new URL(inject("redisUrls").redis).port) };
    const program = `
      import { Worker } from "bullmq";
      import { createGuard } from "writegate/guard";
      const [queue, point, signal] = process.argv.slice(1);
      const guard = await createGuard({ store: ${JSON.stringify(store)}, lease: "2s", defaults: { timeout: "2s" } });
      const reach = (here) => here === point && (console.log("stopping"), process.kill(process.pid, signal));
      const effect = (name) => {
        const find = async (id, init) => (await fetch("${api.url}/" + name + "/" + id, init)).json();
        const run = async (_data, attempt) => {
          reach("before " + name);
          const made = await find(attempt.requestId, { method: "POST", signal: attempt.signal });
          reach("after " + name);
          return made;
        };
        return { find, refund: run, send: run };
      };
      const [payments, mail] = [effect("refund"), effect("mail")];
      const { once } = guard;
      guard.once = (options, run) => (options.operation === "notify" && reach("between"), once(options, run));
      ${codeWith("const processor =")}
      const options = { connection: ${JSON.stringify(connection)}, prefix: "${prefix}", lockDuration: 2000, stalledInterval: 500, maxStalledCount: 9 };
      new Worker(queue, (job) => processor(job).finally(() => console.log("ended")), options).on("error", () => undefined);`;
    const startWorker = (...args) => {
      const options = { cwd: ROOT, stdio: ["ignore", "pipe", "inherit"] };
      const child = spawn(process.execPath, ["--input-type=module", "-e", program, ...args], options);
      onTestFinished(() => void child.kill("SIGKILL"));
      return child;
    };
    const queueOf = (name) => {
      const queue = new Queue(name, { connection, prefix });
      onTestFinished(() => queue.close());
      return queue;
    };
    const add = (queue, data, options) =>
      queue.add("refund", data, { attempts: 50, backoff: 500, ...options });
    const resultOf = async (queue, { id }) => {
      await expect.poll(() => queue.getJobState(id), { timeout: 50_000 }).toBe("completed");
      return (await queue.getJob(id)).returnvalue;
    };
    return { rows, startWorker, queueOf, add, resultOf };
  }

  const points = ["before refund", "after refund", "between", "after mail"];
  test.each(["SIGKILL", "SIGSTOP"].flatMap((signal) => points.map((point) => [signal, point])))(
    "a worker that gets %s %s makes each effect once",
    async (signal, point) => {
      const { rows, startWorker, queueOf, add, resultOf } = await startQueues();
      const queue = queueOf("refunds");
      const job = await add(queue, { order: 41 });
      const first = startWorker("refunds", point, signal);
      await once(first.stdout, "data");
      startWorker("refunds");
      expect(await resultOf(queue, job)).toEqual({ id: "refund_1" });
      if (signal === "SIGSTOP") await Promise.all([once(first.stdout, "data"), first.kill("SIGCONT")]);
      expect(rows.map(({ effect }) => effect)).toEqual(["refund", "mail"]);
    },
  );

  test("two queues that share an id, and an id that is used again, are different jobs", async () => {
    const { rows, startWorker, queueOf, add, resultOf } = await startQueues();
    const [shop, outlet] = [queueOf("shop"), queueOf("outlet")];
    for (const name of ["shop", "outlet"]) startWorker(name);
    for (const queue of [shop, outlet, shop]) {
      const job = await add(queue, { order: 41 }, { jobId: "j1" });
      await resultOf(queue, job);
      await job.remove();
    }
    expect(rows.map(({ effect }) => effect).join(" ")).toBe("refund mail refund mail refund mail");
  });
});

test("with the Vercel AI SDK, a reworded call refunds once and another amount refunds again", async () => {
  const refunds = [];
  const refund = ({ cents }) => `Sent refund ${refunds.push(cents)}`;
  const execute = await evaluate("refundTool", { guard: await startGuard(), refund, WriteRefused });
  const calls = [
    [500, "broken"],
    [500, "it broke"],
    [200, "shipping"],
  ].map(([cents, reason]) => ({ order: 41, cents, reason }));
  const model = new MockLanguageModelV3({
    doGenerate: async () => ({
      content: [
        {
          type: "tool-call",
          toolCallId: randomUUID(),
          toolName: "refund",
          input: JSON.stringify(calls.shift()),
        },
      ],
      finishReason: { unified: "tool-calls" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    }),
  });
  const tools = { refund: { inputSchema: jsonSchema({ type: "object" }), execute } };
  const { steps } = await generateText({ model, tools, prompt: "Refund order 41", stopWhen: stepCountIs(3) });
  expect(steps.map(({ toolResults }) => toolResults[0].output)).toEqual([
    "Sent refund 1",
    { notice: expect.stringContaining("did not run now"), result: "Sent refund 1" },
    "Sent refund 2",
  ]);
  expect(refunds).toEqual([500, 200]);
});

test("a tool that OpenAI's runner calls again, reworded, refunds once", async () => {
  const refunds = [];
  const refund = (args) => ({ id: `re_${refunds.push(args)}` });
  const refundTool = await evaluate("refundTool", { guard: await startGuard(), refund, WriteRefused });
  const says = (message) =>
    answers(200, { choices: [{ message: { role: "assistant", content: null, ...message } }] });
  const calls = (reason) =>
    says({
      tool_calls: [
        {
          id: reason,
          type: "function",
          function: { name: "refund", arguments: JSON.stringify({ order: 41, reason }) },
        },
      ],
    });
  const model = await startApi();
  model.next(calls("broken"), calls("it broke"), says({ content: "Done" }));

  const tools = [
    {
      type: "function",
      function: { name: "refund", function: refundTool, parse: JSON.parse, parameters: {} },
    },
  ];
  const runner = new OpenAI({ baseURL: model.url, apiKey: "k" }).chat.completions.runTools({
    model: "m",
    messages: [],
    tools,
  });
  await runner.done();
  expect(
    runner.messages.filter(({ role }) => role === "tool").map(({ content }) => JSON.parse(content)),
  ).toEqual([{ id: "re_1" }, { result: { id: "re_1" }, notice: expect.stringContaining("did not run now") }]);
  expect(refunds).toHaveLength(1);
});

test("Stripe's SDK refunds once, through a lost answer and a job that is redelivered", async () => {
  const byKey = new Map();
  const commit = ({ headers }) =>
    byKey.get(headers["idempotency-key"]) ??
    byKey.set(headers["idempotency-key"], `re_${byKey.size + 1}`).get(headers["idempotency-key"]);
  const api = await startApi({
    usually: ({ request, response }) => json(response, 200, { id: commit(request) }),
  });
  api.next((exchange) => commit(exchange.request) && resets(exchange));
  const address = { host: "127.0.0.1", port: api.port, protocol: "http" };
  const stripe = await evaluate("stripe", {
    createGuard: startGuard,
    store: scratch("writes.db"),
    Stripe,
    key: "sk_test_1",
    address,
  });
  const refund = async (charge) => (await stripe.refunds.create({ charge })).id;
  expect([await refund("ch_1"), await refund("ch_1"), await refund("ch_2"), byKey.size]).toEqual([
    "re_1",
    "re_1",
    "re_2",
    2,
  ]);
});
