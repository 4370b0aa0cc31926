import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { parseFlags, UsageError } from "./flags.ts";
import { usualStore } from "./state-folder.ts";

const HELP = `Usage: writegate mcp [options] -- COMMAND [ARGS...]

Runs an MCP server that speaks stdio, and stops its tool calls from running twice.
In mcp.json, put "writegate mcp --" before the server's own command.

  --preset NAME     transparent lets a call that has returned its result run again at once;
                    strict stops it for five minutes. Default: stop it only twice in a row
  --config FILE     settings, in YAML or JSON. Options for tools go under defaults: see docs/tool-calls.md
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

export async function run(args: string[]): Promise<number> {
  const split = args.includes("--") ? args.indexOf("--") : args.length;
  const { values, positionals } = parseFlags("mcp", {
    args: args.slice(0, split),
    options: OPTIONS,
    allowPositionals: true,
  });
  const { help, config: file = process.env.WRITEGATE_CONFIG, journal, ...flags } = values;
  if (help) {
    process.stdout.write(HELP);
    return 0;
  }
  const command = args.slice(split + 1);
  if (!command[0] || positionals.length > 0)
    throw new UsageError("name the server behind --, as in writegate mcp -- uvx mcp-server-git");

  // The server starts first, and the gateway loads its modules and opens its store meanwhile.
  const child = await start(command);
  const exit = once(child, "exit");
  // A listener is added at once, because Node discards the output of a child that exits before anybody listens.
  child.stdout?.on("readable", () => undefined);
  try {
    const { bridgeTo } = await import("./mcp-bridge.ts");
    return await bridgeTo(child, exit, { flags, file, journal, command });
  } catch (error) {
    child.kill();
    child.stdout?.destroy();
    child.stdin?.destroy();
    throw error;
  }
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
 * Makes sure that the MCP server dies with the gateway, even if the gateway gets a SIGKILL, which it cannot pass on.
 */
function tieToGateway(server: ChildProcess): void {
  // On Windows, the children of a Node process already end when it does.
  if (process.platform === "win32") return;
  // A helper shell waits on a pipe from the gateway. If the gateway dies, the pipe closes and the shell kills the
  // server, whose pid is `$0`.
  const script = 'trap "" HUP INT TERM; read -r line || kill -KILL "$0"';
  const watcher = spawn("/bin/sh", ["-c", script, String(server.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.on("error", () => undefined).unref();
  server.once("exit", () => watcher.stdin.on("error", () => undefined).end("\n"));
}
