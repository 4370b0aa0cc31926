import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ROOT, run } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { host, through, verdictOf } from "./host.ts";
import { hasPython, PYTHON } from "./python.ts";

// Each loop runs directly and through the gateway, and the servers' own state is compared.

const reference = (name) => [
  process.execPath,
  `${ROOT}node_modules/@modelcontextprotocol/server-${name}/dist/index.js`,
];
const git = (folder, ...args) =>
  String(execFileSync("git", ["-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com", ...args]));

const ENTITIES = { entities: [{ name: "tea", entityType: "drink", observations: [] }] };

const MEMORY = {
  start: (folder) => [reference("memory"), { env: { MEMORY_FILE_PATH: join(folder, "graph.jsonl") } }],
  calls: () => [
    ["create_entities", ENTITIES],
    ["delete_entities", { entityNames: ["tea"] }],
    ["create_entities", ENTITIES],
  ],
  state: (folder) => readFileSync(join(folder, "graph.jsonl"), "utf8").includes("tea"),
  expected: true,
};

const FILES = {
  start: (folder) => [[...reference("filesystem"), folder]],
  calls(folder) {
    const [path, moved] = [join(folder, "a.txt"), join(folder, "new/a.txt")];
    writeFileSync(path, "0");
    const edit = (oldText, newText) => ["edit_file", { path, edits: [{ oldText, newText }] }];
    const move = ["move_file", { source: path, destination: moved }];
    return [
      edit("0", "1"),
      edit("1", "0"),
      edit("0", "1"),
      move,
      ["create_directory", { path: join(folder, "new") }],
      move,
    ];
  },
  state: (folder) =>
    readdirSync(folder, { recursive: true })
      .filter((name) => name.endsWith(".txt"))
      .map((name) => `${name}: ${readFileSync(join(folder, name))}`),
  expected: ["new/a.txt: 1"],
};

const GIT = {
  start: () => [[PYTHON, "-m", "mcp_server_git"]],
  calls(folder) {
    git(folder, "init", "-q", "-b", "main");
    git(folder, "commit", "-q", "--allow-empty", "-m", "first");
    git(folder, "branch", "work");
    writeFileSync(join(folder, "a.txt"), "a");
    const at = { repo_path: folder };
    const checkouts = ["work", "main", "work"].map((name) => ["git_checkout", { ...at, branch_name: name }]);
    return [
      ...checkouts,
      ["git_add", { ...at, files: ["a.txt"] }],
      ["git_commit", { ...at, message: "second" }],
    ];
  },
  state: (folder) => ["main", "work"].map((branch) => git(folder, "log", "-1", "--format=%s", branch).trim()),
  expected: ["first", "second"],
};

async function play({ start, calls, state }, flags = undefined) {
  const folder = realpathSync(scratch());
  const [command, options] = start(folder);
  const { call } = await host(flags ? through(scratch("store.db"), command, flags) : command, options);
  const results = [];
  for (const [name, args] of calls(folder)) results.push(await call(name, args));
  return {
    state: state(folder),
    failed: results.map(({ isError }) => isError === true),
    verdicts: results.map(verdictOf),
  };
}

describe.each([["memory", MEMORY], ["filesystem", FILES], ...(hasPython ? [["git", GIT]] : [])])(
  "the %s server",
  (_name, loop) => {
    test("ends as it does without the gateway", async () => {
      const [direct, guarded] = await Promise.all([play(loop), play(loop, [])]);
      expect([direct.state, guarded]).toEqual([loop.expected, direct]);
    });

    test("under strict, refuses the third call, and reports no success for it", async () => {
      const { verdicts, failed } = await play(loop, ["--preset", "strict"]);
      expect([verdicts[2], failed[2], verdicts.includes("replayed")]).toEqual([
        "self_duplicate",
        true,
        false,
      ]);
    });
  },
);

test.runIf(hasPython)(
  "with the Python SDK on both sides, polls are fresh, and a retry after a timeout runs once",
  async () => {
    const clicksBy = async (wrap) => {
      const file = scratch("clicks");
      const { stdout, stderr } = await run(PYTHON, [
        `${ROOT}test/mcp/agent.py`,
        ...wrap([PYTHON, `${ROOT}test/mcp/counter.py`, file]),
      ]);
      expect(stdout, stderr).toBe('[{"result": 1}, {"result": 2}, {"result": 3}, "retried"]\n');
      return readFileSync(file, "utf8").length;
    };
    expect([
      await clicksBy((command) => command),
      await clicksBy((command) => through(scratch("store.db"), command)),
    ]).toEqual([5, 4]);
  },
);
