import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { json, startApi } from "../support/api.ts";
import { newStore } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { sql } from "../support/postgres-farm.ts";
import { serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { codeWith, newDatabase } from "./shop.ts";
import { DRIVERS, driver, hasDrivers } from "./tools.ts";

// The guide's checkout and mailer run as processes of their own, with Stripe's SDK and a real SMTP server.

/** Runs ahead of the guide's code. Before and after each statement of an order, the program reports a step, and waits for the test. */
const STEPPER = `
  import stepped from "pg";
  import { createInterface } from "node:readline";
  const answers = createInterface(process.stdin)[Symbol.asyncIterator]();
  const step = (name) => (console.log(name), answers.next());
  const { query } = stepped.Client.prototype;
  stepped.Client.prototype.query = async function (text, values) {
    const name = /writegate_receipt|INTO \\w+|^\\w+/g[Symbol.match](text).at(-1);
    await step("before " + name);
    const result = await query.call(this, text, values);
    await step("after " + name);
    return result;
  };`;

const API_STEPS = [
  "before the charge",
  "after the charge",
  "before BEGIN",
  "after BEGIN",
  "after INTO orders",
  "after INTO outbox",
  "after writegate_receipt",
  "after COMMIT",
];
const MAILER_STEPS = ["after BEGIN", "after SELECT", "before DELETE", "after DELETE", "after COMMIT"];

function startProgram(code, env, atStep) {
  const child = spawn(process.execPath, ["--input-type=module", "-e", STEPPER + code], {
    cwd: DRIVERS,
    env,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const exited = once(child, "close");
  const kill = () => child.kill("SIGKILL") && exited;
  child.stdin.on("error", () => undefined);
  onTestFinished(kill);
  const port = new Promise((resolve) =>
    createInterface(child.stdout).on("line", async (line) => {
      if (/^\d+$/.test(line)) return resolve(line);
      await atStep(line);
      child.stdin.write("\n");
    }),
  );
  return { port, kill };
}

/** Like Stripe, it returns the first charge for a key that it knows, and refuses that key with other parameters. */
async function startProvider(atStep) {
  const charges = [];
  const provider = await startApi({
    async usually({ request, response, body }) {
      const key = request.headers["idempotency-key"];
      await atStep("before the charge");
      const known = charges.find((charge) => charge.key === key);
      if (known && known.parameters !== String(body))
        return json(response, 400, { error: { type: "idempotency_error" } });
      const { id } =
        known ?? charges[charges.push({ id: `pi_${charges.length}`, key, parameters: String(body) }) - 1];
      await atStep("after the charge");
      json(response, 200, { id });
    },
  });
  return { port: provider.port, charges };
}

async function startMailServer() {
  const mails = [];
  const server = new (driver("smtp-server").SMTPServer)({
    disabledCommands: ["AUTH", "STARTTLS"],
    disableReverseLookup: true,
    closeTimeout: 1,
    onData: (stream, { envelope }, done) =>
      text(stream).then(() => done(null, void mails.push(envelope.rcptTo[0].address))),
  }).on("error", () => undefined);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return { url: `smtp://127.0.0.1:${server.server.address().port}`, mails };
}

/** Starts all parts of the shop. `killAt` kills one of them at its next such step, and starts it again. */
async function startShop() {
  const { url, as, role } = await newDatabase();
  await sql(url, codeWith("CREATE TABLE orders").replace("TO api", `TO ${role("api")}`));
  let trap = null;
  const stepOf = (program) => (step) => {
    if (trap?.program !== program || trap.step !== step) return undefined;
    const { spring } = trap;
    trap = undefined;
    return spring();
  };
  const [provider, mailServer] = [await startProvider(stepOf("api")), await startMailServer()];
  const checkout = codeWith("// checkout.js")
    .replace("STRIPE_KEY)", `STRIPE_KEY, { host: "127.0.0.1", port: ${provider.port}, protocol: "http" })`)
    .replace(/"127.0.0.1"\);\n$/, '"127.0.0.1", function () { console.log(String(this.address().port)); });');
  const env = { DATABASE_URL: as("api"), STRIPE_KEY: "sk_test_1", SMTP_URL: mailServer.url, PORT: "0" };
  const gatewayEnv = { RECEIPTS_URL: as("gateway") };
  const starters = {
    async api() {
      const api = startProgram(checkout, env, stepOf("api"));
      env.PORT = await api.port;
      return api;
    },
    mailer: () => startProgram(codeWith("// mailer.js"), env, stepOf("mailer")),
    async gateway() {
      const gateway = await serve(["--config", settings], { env: gatewayEnv });
      return { ...gateway, kill: () => gateway.child.kill("SIGKILL") && gateway.exited };
    },
  };
  const parts = { api: await starters.api() };
  const own = { upstream: `http://127.0.0.1:${env.PORT}`, lease: "1500ms", ...newStore() };
  const settings = scratch(
    "settings.json",
    JSON.stringify({ ...parse(codeWith("# writegate.yaml")), ...own }),
  );
  parts.gateway = await starters.gateway();

  const start = async (name) => {
    parts[name] = await starters[name]();
  };
  const killAt = (victim, program, step) =>
    new Promise((restarted) => {
      const spring = async () => {
        await parts[victim].kill();
        restarted(start(victim));
      };
      trap = { program, step, spring };
    });
  /** Retries as a careless client does, and returns the order. */
  const buy = async (email, id) => {
    for (let tries = 0; tries < 300; tries++) {
      const order = { item: "tea", email, paymentMethod: `pm_${email}` };
      const { body } = await parts.gateway.post("/orders", order, { id }).catch(() => ({}));
      if (body?.id !== undefined) return body.id;
      await sleep(100);
    }
  };
  const recordsOf = async (email) => {
    const charges = provider.charges.filter(({ parameters }) =>
      parameters.includes(encodeURIComponent(email)),
    );
    const orders = await sql(url, "SELECT id FROM orders WHERE payment = ANY ($1)", [
      charges.map(({ id }) => id),
    ]);
    return { charges: charges.length, orders: orders.map(({ id }) => id) };
  };
  await buy("first@example.com");
  await expect.poll(() => parts.gateway.output.stderr).toContain("the receipts of POST /orders are trusted");
  const outbox = () => sql(url, "SELECT FROM outbox");
  return { parts, start, killAt, buy, recordsOf, outbox, mails: mailServer.mails };
}

describe.runIf(hasPostgres && hasDrivers).each([true, false])(
  "the guide's checkout, with a request id: %s",
  (hasId) => {
    const idFor = (email) => (hasId ? email : undefined);

    test.each(["api", "gateway"])(
      "makes one order, one charge and one mail, whenever the %s is killed",
      { timeout: 300_000 },
      async (victim) => {
        const { start, killAt, buy, recordsOf, outbox, mails } = await startShop();
        await start("mailer");
        const emails = API_STEPS.map((step) => `${step.replaceAll(" ", "-")}@example.com`);
        const orders = [];
        for (const [at, step] of API_STEPS.entries()) {
          const [, order] = await Promise.all([
            killAt(victim, "api", step),
            buy(emails[at], idFor(emails[at])),
          ]);
          orders.push({ charges: 1, orders: [order] });
        }
        await expect.poll(outbox).toEqual([]);
        expect(await Promise.all(emails.map(recordsOf))).toEqual(orders);
        expect(mails.sort()).toEqual(["first@example.com", ...emails].sort());
      },
    );

    test("loses no mail whenever the mailer is killed, and sends one twice only if that is before its commit", {
      timeout: 300_000,
    }, async () => {
      const { parts, start, killAt, buy, recordsOf, outbox, mails } = await startShop();
      await start("mailer");
      const counts = [];
      for (const step of MAILER_STEPS) {
        await expect.poll(outbox).toEqual([]);
        await parts.mailer.kill();
        const email = `${step.replaceAll(" ", "-")}@example.com`;
        const order = await buy(email, idFor(email));
        await Promise.all([killAt("mailer", "mailer", step), start("mailer")]);
        await expect.poll(outbox).toEqual([]);
        expect(await recordsOf(email)).toEqual({ charges: 1, orders: [order] });
        counts.push(mails.filter((each) => each === email).length);
      }
      expect(counts).toEqual([1, 1, 2, 2, 1]);
    });
  },
);
