import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { CLI, ROOT, run, writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const PORT = [process.execPath, `${ROOT}test/conform/program.mjs`];
const conform = (flags, command) => writegate(["conform", ...flags.split(" "), "--", ...command]);
const shell = (script) => ["sh", "-c", script];
const ANSWER = `'{"error":"invalid_json"}'`;

test.each(["jcs", "core", "full"])(
  "a right program passes at the %s level, without progress",
  async (level) => {
    expect(await conform(`--level ${level} --runs 450 --seed 7`, PORT)).toEqual({
      code: 0,
      stdout: expect.stringMatching(`^\\d+ vectors agree.\n450 cases agree \\(level ${level}, seed 7\\).\n$`),
      stderr: "",
    });
  },
);

test("requests are ASCII lines with the members of their level, and full is the default", async () => {
  const members = async (flags) => {
    const log = scratch("requests");
    await conform(flags, [...shell('tee "$0" | "$@"'), log, ...PORT]);
    const lines = readFileSync(log, "latin1").trimEnd().split("\n");
    expect(lines.join("")).toMatch(/^[ -~]+$/);
    return [...new Set(lines.map((line) => Object.keys(JSON.parse(line)).sort().join()))];
  };
  expect(await members("--seed 1 --runs 99 --level jcs")).toEqual(["body"]);
  expect(await members("--seed 1 --runs 99 --level core")).toEqual(["body,operation,resource"]);
  expect(await members("--seed 1 --runs 99")).toEqual(["body,contentType,operation,options,resource"]);
});

test("a disagreement is named, shrunk and shown, with a command that replays it", async () => {
  const { code, stdout } = await conform("--level core --seed 1", [...PORT, "allows 513 levels"]);
  expect(code).toBe(1);
  expect(stdout).toContain('Vector "513 levels are too deep" disagrees.');
  const [, shown, replay] = /Case [\d,]+ of seed 1 disagrees. Shrunk:\n(.*)replay +writegate (.*)/s.exec(
    stdout,
  );
  expect(shown).toMatch(/input +\{"operation":"POST","resource":"\/","body":"W1tb.*\n +body +\[\[\[/);
  expect(shown).toMatch(/expected +\{"error":"body_too_deep"\}\n +actual +\{"key":"wg1:/);

  const again = await run("sh", ["-c", `"$0" "$1" ${replay}`, process.execPath, CLI]);
  expect([again.code, again.stdout]).toEqual([1, expect.stringContaining(shown)]);
});

test("a wrong key is shown with the canonical form, and characters that look alike by number", async () => {
  const { code, stdout } = await conform("--level core --runs 0", [...PORT, "uses NFD"]);
  expect([code, stdout]).toEqual([1, expect.stringMatching(/canonical +"A\/<U\+00E9><U\+1F600>"\n/)]);
});

describe.concurrent("the status is 2 for a program that", () => {
  test.for([
    ["does not exist", ["./no such program"], /cannot be started: .*ENOENT/],
    ["lies below a file", [`${CLI}/port`], /cannot be started: .*ENOTDIR/],
    [
      "exits early",
      shell("echo oops >&2; exit 3"),
      /exited with status 3 before.*\n.*input +\{.*\n.*stderr +oops/,
    ],
    ["is killed", shell("kill -9 $$"), /was ended by SIGKILL before it answered/],
    ["stops half way", shell(`read a; echo ${ANSWER}`), /status 0 before it answered\n.*"\/refunds"/],
    ["prints junk", shell("echo Hello; cat"), /a line that is not \{"key".*\n.*\n.*output +Hello/],
    ["echoes", ["cat"], /a line that is not/],
    ["gives a key and an error", shell(`echo '{"key":"","error":""}'; cat`), /a line that is not/],
    ["floods with answers", shell(`yes ${ANSWER}`), /more lines than it was asked for/],
    ["floods with one line", shell("yes | tr -d '\\n'"), /floods its output/],
    ["ends no line", shell(`printf ${ANSWER}`), /did not end its line/],
    ["has the last word", [...shell('"$@"; echo bye'), "sh", ...PORT], /more lines .*\n.*output +bye/],
  ])("%s", async ([, command, message], { expect }) => {
    const { code, stderr } = await conform("--runs 5 --seed 1", command);
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  });

  test.for([
    ["hangs", ["sleep", "600"], /gave no answer in 1 s/],
    ["buffers", shell(`cat >/dev/null; echo ${ANSWER}`), /seems to buffer its output/],
  ])("%s", async ([, command, message], { expect }) => {
    const { code, stderr } = await conform("--timeout 1", command);
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  });
});

test("a program cannot steer the terminal", async () => {
  const results = [
    await conform("--runs 0", shell("printf '\\033[2J\\n' >&2; printf '\\033[2J'")),
    await conform("--runs 0", shell(`while read -r a; do printf '%s\\n' '{"key":"\\u001b[2J\u{9b}"}'; done`)),
  ];
  for (const { stdout, stderr } of results) {
    expect(stdout + stderr).toContain("\\u001b[2J");
    expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]/u);
  }
});

test.each([
  ["a fault", (_, socket) => socket.write("junk\n"), [2, null]],
  ["Ctrl-C", (runner) => runner.kill("SIGINT"), [null, "SIGINT"]],
])("%s ends what a launcher has started", async (_, interrupt, ending) => {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  // The connection closes when the process ends, which a process id does not show while it is a zombie.
  const program = `require("node:net").connect(${server.address().port}, "127.0.0.1").pipe(process.stdout)`;
  const launcher = [...shell('"$@"; true'), "sh", process.execPath, "-e", program];
  const runner = spawn(process.execPath, [CLI, "conform", "--", ...launcher], { stdio: "ignore" });
  const [socket] = await once(server, "connection");
  const ended = Promise.all([once(runner, "exit"), once(socket.resume(), "close")]);
  interrupt(runner, socket);
  expect((await ended)[0]).toEqual(ending);
});

test("a terminal is shown progress", async () => {
  const terminal = `Object.assign(process.stderr, { isTTY: true, cursorTo() {}, clearLine() {} })`;
  const args = [
    "--import",
    `data:text/javascript,${terminal}`,
    CLI,
    "conform",
    "--runs",
    "400",
    "--seed",
    "1",
    "--",
    ...PORT,
  ];
  expect((await run(process.execPath, args)).stderr).toContain("200 of 400 cases");
});

test.concurrent.for([
  [["--help"], 0, "--level core"],
  [[], 2, "name the program to test"],
  [["--level", "all", "--", "cat"], 2, '--level must be jcs, core or full, not "all"'],
  [["--runs", "1e3", "--", "cat"], 2, "--runs must be a whole number"],
  [["--seed", "4294967296", "--", "cat"], 2, "--seed must be a whole number from 0 to 4294967295"],
])("conform %j exits with %i and says %s", async ([args, code, message], { expect }) => {
  const result = await writegate(["conform", ...args]);
  expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringContaining(message)]);
});
