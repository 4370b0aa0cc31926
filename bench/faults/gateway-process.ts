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

  /** How many writes in its store are unknown, by the operator's own command. */
  async unknownWrites(): Promise<number> {
    const store = this.args[this.args.indexOf("--store") + 1];
    const args = [CLI, "writes", "list", "--store", store, "--outcome", "unknown", "--json"];
    const { stdout } = await promisify(execFile)(process.execPath, args, {
      env: this.env,
      maxBuffer: 2 ** 28,
    });
    return stdout.match(/"request_id"/g)?.length ?? 0;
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
