import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, mkdirSync, renameSync, statSync, type WriteStream } from "node:fs";
import { constants } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../config/schema.ts";
import type { Ms } from "../engine/policy.ts";
import { Log } from "../journal/log.ts";
import { Bridge } from "../mcp/stdio/bridge.ts";
import { ServerLink } from "../mcp/stdio/server.ts";
import { openServices } from "../startup.ts";
import { UsageError } from "./flags.ts";
import { hostFacts, mcpSettings, shownCommand } from "./mcp-settings.ts";
import { stateFolder } from "./state-folder.ts";
import { adopt } from "./stdio.ts";

const SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP"] as const;
/** How long the MCP server gets to exit at each stage of a shutdown: after its input is closed, and after SIGTERM. */
const EXIT_GRACE: Ms = 5000;
/**
 * How long to keep reading a server's output after it has exited. A child of the server may hold the pipe open forever.
 */
const LAST_OUTPUT: Ms = 500;
const MAX_JOURNAL_BYTES = 64 * 2 ** 20;

/** The parsed command line of `writegate mcp`. */
export interface McpArguments {
  readonly flags: Record<string, unknown>;
  readonly file: string | undefined;
  readonly journal: string | undefined;
  readonly command: readonly string[];
}

/** Relays messages between the MCP host and a started server until the server exits. Returns the exit status. */
export async function bridgeTo(
  child: ChildProcess,
  exit: Promise<unknown[]>,
  { flags, file, journal: journalFlag, command }: McpArguments,
): Promise<number> {
  const log = new Log(adopt("log", process.stderr));
  const config = mcpSettings(flags, file, command, (message) => log.warn(message));
  const journalFile = resolve(
    journalFlag ?? `${typeof config.store === "string" ? config.store : join(stateFolder(), "mcp")}.journal`,
  );
  const journal = await openJournal(journalFile);
  const services = await openServices(config, journal, log);
  log.info(
    `writegate guards the tool calls of ${command[0]}${config.preset ? `, with preset ${config.preset}` : ""}. Journal: ${journalFile}`,
  );

  const host = adopt("journal", process.stdout);
  const server = new ServerLink(child.stdin as Writable, shownCommand(command));
  const bridge = new Bridge(services, server, host, hostFacts(command, config));
  const warn = (error: Error): void => void (child.stdout?.destroyed || log.warn(error.message));
  const output = server.read(child.stdout as Readable, host).catch(warn);
  void bridge
    .read(process.stdin)
    .catch(warn)
    .then(() => stopWithHost(bridge, server, child, config));
  passSignals(bridge, child, config);

  const [code, signal] = (await exit) as [number | null, NodeJS.Signals | null];
  await Promise.race([output, sleep(LAST_OUTPUT, undefined, { ref: false })]);
  child.stdout?.destroy();
  await bridge.settle(EXIT_GRACE);
  process.stdin.destroy();
  await services.close();
  await finished(journal.end()).catch(() => undefined);
  if (signal === null) return code ?? 1;
  process.once("exit", () => process.removeAllListeners(signal).kill(process.pid, signal));
  return 128 + constants.signals[signal];
}

/** Opens the journal for appending, since several gateways may share it. A large file is first rotated to FILE.1. */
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
  // Kill the MCP server if it does not exit by itself. This is a fallback for when the MCP host has died, because a
  // running host sends its own signals sooner.
  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    await sleep(EXIT_GRACE, undefined, { ref: false });
    child.kill(signal);
  }
}

/**
 * Passes signals on to the MCP server. The first signal is held back until the tool calls in flight have ended. A
 * second signal is passed on at once.
 */
function passSignals(bridge: Bridge, child: ChildProcess, { drainTimeout }: Config): void {
  let timeout = drainTimeout;
  for (const signal of SIGNALS)
    process.on(signal, () => {
      void bridge.drain(timeout).then(() => child.kill(signal));
      timeout = 0;
    });
}
