import cluster from "node:cluster";
import { setFlagsFromString } from "node:v8";
import { type Loaded, loadWithValues, variableWarnings } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { startGateway } from "../gateway.ts";
import { Log } from "../journal/log.ts";
import { DEMO_ADMIN, demoTour, startDemo } from "./demo.ts";
import { parseFlags, SETTING_FLAGS, UsageError } from "./flags.ts";
import { Reloader } from "./reload.ts";
import { adopt } from "./stdio.ts";
import { IS_WORKER, work } from "./worker.ts";
import { killWorkers, type Served, startWorkers, WorkerFailed } from "./workers.ts";

const HELP = `Usage: writegate serve --upstream URL [options]
       writegate serve --demo

Runs the gateway in front of an API. Point your callers at the gateway instead.

  --upstream URL      the API, such as http://127.0.0.1:3000 or https://api.example.com/v1
  --listen HOST:PORT  where to listen (default 127.0.0.1:8080)
  --store FILE|URL    where writes are remembered (default ./writegate.db), or a postgres:// or redis:// URL
  --workers N         how many processes serve the port (default 1)
  --config FILE       settings and routes, in YAML or JSON: see docs/settings.md
  --preset NAME       strict (default) stops any equal write for five minutes. transparent
                      stops only evident retries, and is for an API that can refuse nothing
  --protocol NAME     mcp guards tool calls, and graphql mutations, on every path
  --observe           only log what would be refused. Start with this on live traffic
  --demo              run in front of a small bundled API, with the console, and print requests to try

Flags override variables such as WRITEGATE_UPSTREAM, which override the file. SIGHUP reloads it.
WRITEGATE_ADMIN_LISTEN and WRITEGATE_ADMIN_TOKEN turn on health, metrics and the console: see docs/admin.md.
The journal goes to standard output, one line for each write. All else goes to standard error.
`;

const OPTIONS = { ...SETTING_FLAGS, demo: { type: "boolean" } } as const;

/**
 * Signals that arrive within this time of each other count as one signal. Under `npm start`, one Ctrl-C reaches the
 * gateway twice: from the terminal and from npm.
 */
const SAME_SIGNAL_MS = 500;

export async function run(args: string[]): Promise<number> {
  try {
    return await serve(args);
  } finally {
    // A worker closes its IPC channel to the primary, because an open channel would keep the process from exiting.
    cluster.worker?.disconnect();
  }
}

async function serve(args: string[]): Promise<number> {
  const {
    help,
    demo: wantsDemo,
    config: configFlag,
    ...flags
  } = parseFlags("serve", { args, options: OPTIONS }).values;
  if (help) {
    process.stdout.write(HELP);
    return 0;
  }
  const { env } = process;
  const file = configFlag ?? env.WRITEGATE_CONFIG;
  if (wantsDemo && flags.upstream) throw new UsageError("use either --demo or --upstream, not both");
  if (!(wantsDemo || flags.upstream || env.WRITEGATE_UPSTREAM || file)) {
    throw new UsageError("name the API with --upstream URL, or try --demo. See writegate serve --help");
  }

  // This turns off V8's pretenuring. When many writes in flight survive one garbage collection, V8 concludes that such
  // objects are long-lived and allocates later ones in the old generation, which costs about a tenth more CPU.
  setFlagsFromString("--no-allocation-site-pretenuring");
  adopt("journal", process.stdout);
  const log = new Log(adopt("log", process.stderr));
  const stopRequested = stopSignal();
  if (cluster.worker && env[IS_WORKER]) return work(cluster.worker, stopRequested).then(() => 0);

  let demoVariables = {};
  const load = (): Loaded =>
    loadWithValues(flags, { ...env, ...demoVariables }, file, wantsDemo ? DEMO_ADMIN : undefined);
  const reloader = new Reloader(load, log);
  const demo = wantsDemo ? await startDemo() : undefined;
  if (demo) demoVariables = { WRITEGATE_UPSTREAM: demo.url, WRITEGATE_STORE: demo.store };
  try {
    const settings = load();
    const { config } = settings;
    const gateway = await (config.workers > 1 && cluster.isPrimary
      ? startWorkers(settings, log)
      : startAlone(config));
    for (const warning of variableWarnings(env)) log.warn(warning);
    if (demo) log.info(demoTour(gateway, config.admin?.token));
    reloader.start(gateway.reload);
    log.info(`${await stopRequested}: finishing the writes in flight. Send it again to stop at once`);
    reloader.stop();
    await gateway.close();
    return 0;
  } catch (error) {
    if (error instanceof WorkerFailed) return error.exitCode;
    throw error;
  } finally {
    await demo?.close();
  }
}

async function startAlone(config: Config): Promise<Served> {
  const { prepare, ...gateway } = await startGateway(config);
  return { ...gateway, reload: (next) => prepare(next.config).then((commit) => commit()) };
}

function stopSignal(): Promise<string> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    const onSignal = (signal: string): void => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > SAME_SIGNAL_MS) {
        killWorkers();
        process.exit(1);
      }
      resolve(signal);
    };
    process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  });
}
