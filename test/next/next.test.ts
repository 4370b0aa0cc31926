import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, inject, onTestFinished, test } from "vitest";
import { held, startApi } from "../support/api.ts";
import { clientOf, open } from "../support/client.ts";
import { received } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { need } from "../support/need.ts";
import { ROOT, run } from "../support/process.ts";

const HERE = `${ROOT}test/next`;
const NEXT = `${HERE}/node_modules/next/dist/bin/next`;
const hasNext = need(existsSync(NEXT), "Next.js", "npm ci --prefix test/next");

/** Builds an app whose first route is the manual's, with the package where npm would put it. */
async function build(env) {
  const installed = `${HERE}/node_modules/writegate`;
  onTestFinished(() => {
    for (const made of [installed, `${HERE}/.next`, `${HERE}/app`])
      rmSync(made, { recursive: true, force: true });
  });
  for (const part of ["dist", "package.json"])
    cpSync(ROOT + part, `${installed}/${part}`, { recursive: true });
  const [route] = /export const POST = .*/.exec(readFileSync(`${ROOT}docs/library.md`, "utf8"));
  mkdirSync(`${HERE}/app/orders`, { recursive: true });
  writeFileSync(
    `${HERE}/app/orders/route.js`,
    `import { createGuard } from "writegate/guard";
    const guard = await createGuard({ store: process.env.STORE });
    const order = async (request) => ({
      ...(await (await fetch(process.env.API, { method: "POST", body: await request.text() })).json()),
      path: request.nextUrl.pathname,
    });
    ${route}
    export const GET = guard.handler((request) =>
      Response.json([request.nextUrl.pathname, request.headers.get("write-receipt")]));`,
  );
  mkdirSync(`${HERE}/app/forms`);
  writeFileSync(
    `${HERE}/app/forms/route.js`,
    `import { cookies } from "next/headers";
    import { notFound, redirect } from "next/navigation";
    import { createGuard } from "writegate/guard";
    const guard = await createGuard({ store: process.env.STORE });
    export const POST = guard.handler(async (request) => {
      const { to } = await request.json();
      await fetch(process.env.API, { method: "POST" });
      (await cookies()).set("seen", "1");
      return to ? redirect(to) : notFound();
    });`,
  );
  const built = await run(process.execPath, [NEXT, "build"], { cwd: HERE, env });
  expect(built.code, built.stdout + built.stderr).toBe(0);
}

test.runIf(hasNext && hasRedis)(
  "a route handler of Next.js runs once through a retry and a hang-up, keeps its NextRequest, and may end by throwing its answer",
  async () => {
    const api = await startApi();
    const store = `${inject("redisUrls").redis}?prefix=${randomUUID()}:`;
    const env = { PATH: process.env.PATH, NEXT_TELEMETRY_DISABLED: "1", STORE: store, API: api.url };
    await build(env);
    const server = spawn(process.execPath, [NEXT, "start", "--hostname", "127.0.0.1", "--port", "0"], {
      cwd: HERE,
      env,
    });
    onTestFinished(() => void server.kill("SIGKILL"));
    let output = "";
    server.stdout.on("data", (chunk) => {
      output += chunk;
    });
    await expect.poll(() => output).toContain("Ready");
    const [url] = /http:\/\/127[\d.:]+/.exec(output);
    const { post, get } = clientOf(url);

    const [first, retry] = [
      await post("/orders", { n: 1 }, { id: "K1" }),
      await post("/orders", { n: 1 }, { id: "K1" }),
    ];
    expect([first.status, first.body]).toEqual([201, { id: expect.anything(), path: "/orders" }]);
    expect([retry.status, retry.headers["idempotent-replayed"], retry.body.id]).toEqual([
      201,
      "true",
      first.body.id,
    ]);

    const slow = held();
    api.next(slow);
    const request = open(url, "POST", "/orders", {}).on("error", () => undefined);
    request.end('{"n":2}');
    await received(api, 2);
    request.destroy();
    const again = post("/orders", { n: 2 });
    slow.release();
    expect([(await again).status, api.writes.length]).toEqual([201, 2]);

    expect((await get("/orders", { headers: { "write-receipt": "forged" } })).body).toEqual([
      "/orders",
      null,
    ]);
    for (const [to, status, outcome, runs] of [
      ["/orders/41", 307, "applied", 1],
      ["/login", 307, "not-applied", 2],
      [undefined, 404, "not-applied", 2],
    ]) {
      const before = api.writes.length;
      const { headers, ...answer } = await post("/forms", { to });
      await post("/forms", { to });
      expect([answer.status, headers.location, headers["write-outcome"], api.writes.length - before]).toEqual(
        [status, to, outcome, runs],
      );
      if (to) expect(String(headers["set-cookie"])).toContain("seen=1");
    }
  },
  240_000,
);
