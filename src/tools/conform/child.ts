import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";

export interface Child {
  readonly process: ChildProcessWithoutNullStreams;
  /** Kills the process and every process that it started. */
  kill(): void;
}

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/**
 * Whether the child gets its own process group. Launchers such as `go run` and `npx` leave the real program running
 * unless their whole group is killed.
 */
const GROUPED = process.platform !== "win32";

/** Starts a command, without a shell, as a process that does not outlive this one. */
export function startChild([file, ...args]: readonly string[]): Child {
  const child = spawn(file, args, { detached: GROUPED });

  const kill = (): void => {
    for (const signal of SIGNALS) process.off(signal, onSignal);
    process.off("exit", kill);
    for (const stream of child.stdio) stream?.destroy();
    if (child.pid === undefined) return;
    try {
      process.kill(GROUPED ? -child.pid : child.pid, "SIGKILL");
    } catch {
      // The process has already ended.
    }
  };
  // A child in its own process group does not receive the terminal's Ctrl-C, so it is killed from here.
  const onSignal = (signal: NodeJS.Signals): void => {
    kill();
    process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.on(signal, onSignal);
  process.on("exit", kill);
  return { process: child, kill };
}
