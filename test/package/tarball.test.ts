import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ADMIN_VARIABLES, adminOf } from "../support/admin.ts";
import { startApi } from "../support/api.ts";
import { ROOT, run, serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const SOURCES = {
  tarball: async (copy) => {
    symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
    return join(copy, (await run("npm", ["pack", "--silent"], { cwd: copy })).stdout.trim());
  },
  "git URL": async (copy) => {
    const author = ["-c", "user.name=t", "-c", "user.email=t@example.com"];
    for (const args of [["init"], ["add", "."], [...author, "commit", "-m", "copy"]])
      await run("git", args, { cwd: copy });
    return `git+file://${copy}`;
  },
};

test.each(Object.keys(SOURCES))(
  "from a %s, it installs elsewhere and runs",
  { timeout: 600_000 },
  async (kind) => {
    // Packing builds, and must not rewrite the files that other tests are running.
    const copy = scratch();
    for (const name of [
      "package.json",
      "package-lock.json",
      ".gitignore",
      "tsconfig.json",
      "src",
      "spec/vectors",
    ])
      cpSync(join(ROOT, name), join(copy, name), { recursive: true });
    const source = await SOURCES[kind](copy);

    const cwd = join(scratch("package.json", "{}"), "..");
    const { code, stderr } = await run("npm", ["install", "--prefer-offline", "--no-audit", source], { cwd });
    expect([code, stderr]).toEqual([0, expect.not.stringContaining("EBADENGINE")]);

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

    const conform = [
      "conform",
      "--runs",
      "10",
      "--",
      process.execPath,
      join(ROOT, "test/conform/program.mjs"),
    ];
    expect(await run(join(cwd, "node_modules/.bin/writegate"), conform, { cwd })).toMatchObject({ code: 0 });

    const { stdout } = await run(join(cwd, "node_modules/.bin/writegate"), ["receipts"], { cwd });
    expect(stdout).toContain("FUNCTION writegate_receipt(");

    const echo = [process.execPath, "-e", "process.stdin.pipe(process.stdout)"];
    const input = '{"jsonrpc":"2.0","method":"notifications/initialized"}\n';
    const mcp = await run(
      join(cwd, "node_modules/.bin/writegate"),
      ["mcp", "--store", "mcp.db", "--", ...echo],
      { cwd, input },
    );
    expect(mcp).toMatchObject({ code: 0, stdout: input });

    const program = `
    import { createGateway } from "writegate";
    import { contentKey } from "writegate/key";
    import { createGuard } from "writegate/guard";
    import "writegate/client";
    import "writegate/generators";
    await (await createGateway({ upstream: "${api.url}", listen: 0 })).close();
    const guard = await createGuard({ store: "guard.db" }, { journal: process.stderr });
    for (const n of [1, 2]) console.log((await guard.once({ operation: "a", input: "x".repeat(1e5) }, () => n)).value);
    console.log(contentKey({ operation: "POST", resource: "/a", body: { n: 1 } }));`;
    expect((await run(process.execPath, ["--input-type=module", "-e", program], { cwd })).stdout).toBe(
      `1\n1\n${first.headers["content-key"]}\n`,
    );
  },
);

test("the lock file names no registry", () => {
  expect(readFileSync(join(ROOT, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});
