import { loadSettings, unknownVariables } from "../config/load.ts";
import { startGateway } from "../gateway.ts";
import { Log } from "../journal/log.ts";
import { demoTour, startDemo } from "./demo.ts";
import { parseFlags, UsageError } from "./usage.ts";

const HELP = `Usage: writegate serve --upstream URL [options]
       writegate serve --demo

Runs the gateway in front of an API. Point your callers at the gateway instead.

  --upstream URL      the API, such as http://127.0.0.1:3000 or https://api.example.com/v1
  --listen HOST:PORT  where to listen (default 127.0.0.1:8080)
  --store FILE        where writes are remembered (default ./writegate.db)
  --config FILE       settings and routes, in YAML or JSON: see docs/settings.md
  --observe           only log what would be refused. Start with this on live traffic
  --demo              run in front of a small bundled API, and print requests to try

Flags override variables such as WRITEGATE_UPSTREAM, which override the file.
The journal goes to standard output, one line for each write. All else goes to standard error.
`;

const OPTIONS = {
  upstream: { type: "string" },
  listen: { type: "string" },
  store: { type: "string" },
  config: { type: "string" },
  observe: { type: "boolean" },
  demo: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;

/** Ctrl-C under `npm start` arrives twice, from the terminal and from npm. That is one request to stop. */
const SAME_SIGNAL_MS = 500;

export async function run(args: string[]): Promise<number> {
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

  // With nobody left to read the log, writes in flight must still finish.
  process.stderr.on("error", () => undefined);
  const log = new Log(process.stderr);
  const stopRequested = stopSignal();
  const demo = wantsDemo ? await startDemo() : undefined;
  try {
    const given = demo ? { ...flags, upstream: demo.url, store: flags.store ?? demo.store } : flags;
    const gateway = await startGateway(loadSettings(given, env, file));
    for (const name of unknownVariables(env)) log.warn(`${name} is not a setting, and is ignored`);
    if (demo) log.info(demoTour(gateway.url));
    log.info(`${await stopRequested}: finishing the writes in flight. Send it again to stop at once`);
    await gateway.close();
    return 0;
  } finally {
    await demo?.close();
  }
}

function stopSignal(): Promise<string> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    const onSignal = (signal: string): void => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > SAME_SIGNAL_MS) process.exit(1);
      resolve(signal);
    };
    process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  });
}
