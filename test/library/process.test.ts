import { randomUUID } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { build } from "esbuild";
import { describe, expect, inject, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { ROOT, run } from "../support/process.ts";
import { quietPort } from "../support/redis-farm.ts";
import { scratch } from "../support/scratch.ts";

const node = (program, flags = []) =>
  run(process.execPath, [...flags, "--input-type=module", "-e", program], { cwd: ROOT, timeout: 30_000 });
const STORES = {
  file: undefined,
  "a Redis that is down": `redis://127.0.0.1:${quietPort()}`,
  ...inject("redisUrls"),
};

test.each(Object.keys(STORES))(
  "a guard on %s that is never closed lets its process end, but not before its write",
  async (name) => {
    const url = STORES[name];
    const store = url
      ? `${url}?${url.startsWith("redis") ? "prefix" : "schema"}=idle_${process.pid}`
      : scratch("writes.db");
    const { stdout, stderr } = await node(`
    import { createGuard } from "writegate/guard";
    process.on("exit", () => console.log("ended"));
    const guard = await createGuard(${JSON.stringify({ store, ...ADMIN })});
    guard.once({ operation: "a" }, () => 1).then(({ value }) => console.log(value), ({ reason }) => console.log(reason));`);
    const said = stdout.trim().split("\n");
    expect(said, stderr).toEqual([name.includes("down") ? "store_unavailable" : "1", "ended"]);
  },
);

test.each(["key", "guard"])("writegate/%s loads no server, GraphQL or unused store", async (name) => {
  const hooks = `import { writeSync } from "node:fs"; export const load = (url, context, next) => (writeSync(1, url + "\\n"), next(url, context));`;
  const { stdout } = await node(`
    import { register } from "node:module";
    register("data:text/javascript," + encodeURIComponent(${JSON.stringify(hooks)}));
    const { createGuard } = await import("writegate/${name}");
    await (await createGuard?.({ store: ${JSON.stringify(scratch("writes.db"))} }))?.once({ operation: "a" }, () => 1);`);
  expect(stdout).toContain("/dist/key/content-key.js");
  expect(stdout).not.toMatch(
    /node_modules\/(fastify|undici|graphql|redis|pg|jose|prom-client)\/|proxy\/server|store\/(redis|postgres)\//,
  );
});

test("types are inferred from the function", async () => {
  const file = `${ROOT}node_modules/.types-${process.pid}.mts`;
  writeFileSync(
    file,
    `import { createGuard } from "../dist/library.js";
    const { value } = await (await createGuard()).once({ operation: "a", check: () => undefined }, async () => ({ id: 1, at: new Date() }));
    export const right: { id: number; at: string } = value;
    export const wrong: string = value.id;`,
  );
  const flags = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
  ];
  const { stdout } = await run(`${ROOT}node_modules/.bin/tsc`, [...flags, file], { cwd: ROOT }).finally(() =>
    rmSync(file),
  );
  expect(stdout.match(/\(\d+,\d+\): error .*/g)).toEqual([
    expect.stringMatching(/^\(4,.*'number' is not assignable to type 'string'/),
  ]);
});

const DRIVERS = { redis: inject("redisUrls")?.redis, pg: inject("postgresUrl") };

describe.each(["esm", "cjs"])("from a bundle in %s", (format) => {
  async function runBundled(store) {
    const outfile = scratch(`program.${format === "esm" ? "mjs" : "cjs"}`);
    const contents = `
      import { createGuard } from "writegate/guard";
      createGuard({ store: ${JSON.stringify(store)} }).then(async (guard) => {
        const POST = guard.handler(() => Response.json({ id: 1 }));
        const post = () => POST(new Request("http://a/b", { method: "POST", body: JSON.stringify(["x".repeat(100_000)]) }));
        const once = () => guard.once({ operation: "a" }, () => 1);
        console.log(JSON.stringify([await once(), await once(), (await post()).status, (await post()).status]));
        await guard.close();
      }).catch(({ message }) => console.log(message));`;
    // Each driver says when it is loaded.
    const tell = ({ path }) => ({
      contents: `console.error("loaded ${/redis|pg/.exec(path.split("node_modules").at(-1))}");${readFileSync(path)}`,
    });
    await build({
      stdin: { contents, resolveDir: ROOT },
      bundle: true,
      platform: "node",
      format,
      outfile,
      logLevel: "error",
      // Any ES module that bundles CommonJS needs this line.
      banner: {
        js:
          format === "esm"
            ? 'import { createRequire as requireFor } from "node:module"; const require = requireFor(import.meta.url);'
            : "",
      },
      plugins: [
        {
          name: "tell",
          setup: (bundler) =>
            bundler.onLoad({ filter: /node_modules\/(redis\/dist|pg\/lib)\/index\.js$/ }, tell),
        },
      ],
    });
    return run(process.execPath, [outfile], { cwd: dirname(outfile), timeout: 30_000 });
  }

  test.each(Object.keys(DRIVERS).filter((name) => DRIVERS[name]))(
    "a program runs on %s, and loads no other driver",
    async (name) => {
      const { stdout, stderr } = await runBundled(
        `${DRIVERS[name]}?${name === "pg" ? "schema" : "prefix"}=${randomUUID()}`,
      );
      expect(JSON.parse(stdout), stderr).toEqual([
        { value: 1, replayed: false },
        { value: 1, replayed: true },
        200,
        409,
      ]);
      expect(stderr.match(/loaded \w+/g)).toEqual([`loaded ${name}`]);
    },
  );

  test("the embedded store says that it cannot run", async () => {
    expect((await runBundled(scratch("writes.db"))).stdout).toContain("Mark writegate as external");
  });
});
