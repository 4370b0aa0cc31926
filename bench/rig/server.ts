import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { until } from "../../test/support/redis-farm.ts";
import { PATH } from "./programs.ts";

/** A server in a process of its own. Its standard output, which is writegate's journal, goes to a file. */
export class Server {
  readonly folder: string;
  private readonly child: ChildProcess;
  /** What the server has written to standard error. */
  log = "";

  constructor(program: string, args: string[], folder: string) {
    this.folder = folder;
    const output = openSync(join(folder, "output"), "a");
    // A bare environment, so that no WRITEGATE_* variable or NODE_OPTIONS changes what is measured.
    const env = { PATH, NODE_ENV: "production" };
    this.child = spawn(program, args, { cwd: folder, env, stdio: ["ignore", output, "pipe"] });
    closeSync(output);
    this.child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      this.log += text;
    });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  private get running(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  async logged(pattern: RegExp): Promise<string[]> {
    await until(() => pattern.test(this.log) || !this.running, `${this.child.spawnfile} to start`);
    const match = pattern.exec(this.log);
    if (!match) throw new Error(`${this.child.spawnargs.join(" ")} did not start:\n${this.log}`);
    return match;
  }

  async stop(): Promise<void> {
    if (this.running && this.child.kill()) await once(this.child, "close");
  }
}
