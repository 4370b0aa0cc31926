import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ADMIN_VARIABLES, adminOf } from "../support/admin.ts";
import { startApi } from "../support/api.ts";
import { ROOT, run, serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

test("the tarball installs elsewhere, and serves", { timeout: 300_000 }, async () => {
  // Packing builds, and must not rewrite the files that other tests are running.
  const copy = scratch();
  for (const name of ["package.json", "tsconfig.json", "src", "spec/vectors"])
    cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  const tarball = (await run("npm", ["pack", "--silent"], { cwd: copy })).stdout.trim();

  const cwd = join(scratch("package.json", "{}"), "..");
  expect(
    await run("npm", ["install", "--prefer-offline", "--no-audit", join(copy, tarball)], { cwd }),
  ).toMatchObject({ code: 0 });

  const api = await startApi();
  const gate = await serve(["--upstream", api.url], {
    command: [join(cwd, "node_modules/.bin/writegate")],
    env: ADMIN_VARIABLES,
    cwd,
  });
  const first = await gate.post("/a", { n: 1 });
  expect([(await gate.post("/a", { n: 1 })).body.reason, api.writes.length]).toEqual(["self_duplicate", 1]);

  const admin = await adminOf(gate);
  for (const file of ["/", "/console/main.js", "/console/style.css"])
    expect((await admin.get(file)).status).toBe(200);

  const conform = ["conform", "--runs", "10", "--", process.execPath, join(ROOT, "test/conform/program.mjs")];
  expect(await run(join(cwd, "node_modules/.bin/writegate"), conform, { cwd })).toMatchObject({ code: 0 });

  const program = `
    import { createGateway } from "writegate";
    import { contentKey } from "writegate/key";
    import "writegate/client";
    import "writegate/generators";
    await (await createGateway({ upstream: "${api.url}", listen: 0 })).close();
    console.log(contentKey({ operation: "POST", resource: "/a", body: { n: 1 } }));`;
  expect((await run(process.execPath, ["--input-type=module", "-e", program], { cwd })).stdout).toBe(
    `${first.headers["content-key"]}\n`,
  );
});

test("the lock file names no registry", () => {
  expect(readFileSync(join(ROOT, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});
