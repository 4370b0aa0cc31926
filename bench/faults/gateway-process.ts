import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { quietPort } from "../../test/support/redis-farm.ts";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const fileOf = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

export type Preset = "strict" | "transparent";

/** The built `writegate serve`, on a port that it keeps across restarts. */
export class GatewayProcess {
  readonly url = `http://127.0.0.1:${quietPort()}`;
  private readonly args: string[];
  private readonly env: NodeJS.ProcessEnv;
  private child: ChildProcess | undefined;

  constructor(upstream: string, store: string, preset: Preset, mayForget: boolean, receipts?: string) {
    this.env = { ...process.env, WRITEGATE_STORE_MAY_FORGET: String(mayForget), RECEIPTS_URL: receipts };
    this.args = [
      CLI,
      "serve",
      "--config",
      fileOf(receipts ? "receipts.yaml" : "settings.yaml"),
      "--upstream",
      upstream,
      "--store",
      store,
      "--preset",
      preset,
      "--listen",
      new URL(this.url).host,
    ];
  }

  /** Runs one of the operator's commands on this gateway's store, and returns what it prints. */
  async command(...words: string[]): Promise<string> {
    const store = this.args[this.args.indexOf("--store") + 1];
    const options = { env: this.env, maxBuffer: 2 ** 28 };
    return (await promisify(execFile)(process.execPath, [CLI, ...words, "--store", store], options)).stdout;
  }

  /** Returns when each unknown write in the store was sent. */
  async unknownWrites(): Promise<number[]> {
    const writes: { sent_at: string }[] = JSON.parse(
      await this.command("writes", "list", "--outcome", "unknown", "--json"),
    );
    return writes.map(({ sent_at }) => Date.parse(sent_at));
  }

  async start(): Promise<void> {
    const child = spawn(process.execPath, this.args, { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    this.child = child;
    child.stderr.on("data", (chunk) => /internal error/.test(chunk) && process.stderr.write(chunk));
    const [first] = await once(child.stderr, "data");
    if (!/listening on/.test(first)) throw new Error(String(first));
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    const { child } = this;
    this.child = undefined;
    if (child?.kill(signal)) await once(child, "close");
  }
}
