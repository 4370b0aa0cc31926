import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, mkdirSync, renameSync, statSync, type WriteStream } from "node:fs";
import { constants } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../config/schema.ts";
import type { Ms } from "../core/policy.ts";
import { Log } from "../journal/log.ts";
import { openParts } from "../parts.ts";
import { Bridge } from "../transports/stdio/bridge.ts";
import { ServerLink } from "../transports/stdio/server.ts";
import { parseFlags, UsageError } from "./flags.ts";
import { callerHeaders, mcpSettings, shownCommand } from "./mcp-settings.ts";
import { stateFolder, usualStore } from "./state-folder.ts";
import { adopt } from "./stdio.ts";

const HELP = `Usage: writegate mcp [options] -- COMMAND [ARGS...]

Runs an MCP server that speaks stdio, and stops its tool calls from running twice.
In mcp.json, put "writegate mcp --" before the server's own command.

  --preset NAME     transparent (default) stops only evident retries; strict stops any equal call
  --config FILE     settings, in YAML or JSON. Options for tools go under defaults: see docs/mcp.md
  --store FILE|URL  where calls are remembered (default ${usualStore()})
  --journal FILE    where each call gets a line (default: the store's file, plus .journal)
  --observe         only log what would be refused
`;

const OPTIONS = {
  preset: { type: "string" },
  config: { type: "string" },
  store: { type: "string" },
  journal: { type: "string" },
  observe: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;

const SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP"] as const;
/** For a server to end by itself, and then again after SIGTERM. A host that is still there sends its own signals sooner. */
const EXIT_GRACE: Ms = 5000;
/** For what a server that has ended left in its pipe, which a child of its own may hold open. */
const LAST_OUTPUT: Ms = 500;
const MAX_JOURNAL_BYTES = 64 * 2 ** 20;

export async function run(args: string[]): Promise<number> {
  const split = args.includes("--") ? args.indexOf("--") : args.length;
  const { values, positionals } = parseFlags("mcp", {
    args: args.slice(0, split),
    options: OPTIONS,
    allowPositionals: true,
  });
  const { help, config: file = process.env.WRITEGATE_CONFIG, journal: journalFlag, ...flags } = values;
  if (help) {
    process.stdout.write(HELP);
    return 0;
  }
  const command = args.slice(split + 1);
  if (!command[0] || positionals.length > 0)
    throw new UsageError("name the server behind --, as in writegate mcp -- uvx mcp-server-git");

  const log = new Log(adopt("log", process.stderr));
  const config = mcpSettings(flags, file, command, (message) => log.warn(message));
  const journalFile = resolve(
    journalFlag ?? `${typeof config.store === "string" ? config.store : join(stateFolder(), "mcp")}.journal`,
  );
  const journal = await openJournal(journalFile);
  // The server starts while the store opens.
  const child = await start(command);
  const exit = once(child, "exit") as Promise<[number | null, NodeJS.Signals | null]>;
  const parts = await openParts(config, journal, log).catch((error: unknown) => {
    child.kill();
    throw error;
  });
  log.info(
    `writegate guards the tool calls of ${command[0]}, with preset ${config.preset}. Journal: ${journalFile}`,
  );

  const host = adopt("journal", process.stdout);
  const server = new ServerLink(child.stdin as Writable, shownCommand(command));
  const bridge = new Bridge(parts.deps, server, host, callerHeaders(command, config));
  const warn = (error: Error): void => void (child.stdout?.destroyed || log.warn(error.message));
  const output = server.read(child.stdout as Readable, host).catch(warn);
  void bridge
    .read(process.stdin)
    .catch(warn)
    .then(() => stopWithHost(bridge, server, child, config));
  passSignals(bridge, child, config);

  const [code, signal] = await exit;
  await Promise.race([output, sleep(LAST_OUTPUT, undefined, { ref: false })]);
  child.stdout?.destroy();
  await bridge.settle(EXIT_GRACE);
  process.stdin.destroy();
  await parts.close();
  await finished(journal.end()).catch(() => undefined);
  if (signal === null) return code ?? 1;
  process.once("exit", () => process.removeAllListeners(signal).kill(process.pid, signal));
  return 128 + constants.signals[signal];
}

async function start([program, ...args]: readonly string[]): Promise<ChildProcess> {
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !name.startsWith("WRITEGATE_")),
  );
  const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "inherit"] });
  await once(child, "spawn").catch((error: NodeJS.ErrnoException) => {
    const cause = error.code === "ENOENT" ? "it is not on the PATH" : error.code;
    throw new UsageError(
      `cannot start ${program}: ${cause}. Give the program and each argument as a word of its own`,
    );
  });
  tieToGateway(child);
  return child;
}

/**
 * A host that loses patience kills the gateway with a signal that cannot be passed on. So a shell waits for the end of a
 * pipe from this process, and then kills the server. On Windows, Node's children end with it anyway.
 */
function tieToGateway(server: ChildProcess): void {
  if (process.platform === "win32") return;
  const script = 'trap "" HUP INT TERM; read -r line || kill -KILL "$0"';
  const watcher = spawn("/bin/sh", ["-c", script, String(server.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.on("error", () => undefined).unref();
  server.once("exit", () => watcher.stdin.on("error", () => undefined).end("\n"));
}

/** Several gateways may append to one file. One that has grown large is set aside, in the place of the one before. */
async function openJournal(file: string): Promise<WriteStream> {
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > MAX_JOURNAL_BYTES)
      renameSync(file, `${file}.1`);
    const stream = createWriteStream(file, { flags: "a", mode: 0o600 });
    await once(stream, "open");
    return stream;
  } catch (error) {
    throw new UsageError(
      `cannot write the journal: ${(error as Error).message}. Name another file with --journal`,
    );
  }
}

async function stopWithHost(
  bridge: Bridge,
  server: ServerLink,
  child: ChildProcess,
  { drainTimeout }: Config,
): Promise<void> {
  await bridge.drain(drainTimeout);
  server.end();
  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    await sleep(EXIT_GRACE, undefined, { ref: false });
    child.kill(signal);
  }
}

/** The first signal waits for the calls in flight, and a second does not. */
function passSignals(bridge: Bridge, child: ChildProcess, { drainTimeout }: Config): void {
  let timeout = drainTimeout;
  for (const signal of SIGNALS)
    process.on(signal, () => {
      void bridge.drain(timeout).then(() => child.kill(signal));
      timeout = 0;
    });
}
