import { loadSettings, variableWarnings } from "../config/load.ts";
import { printable } from "../journal/terminal.ts";
import { type Check, checksFor } from "../tools/check/checks.ts";
import { hiddenRoutes, readNamedFiles } from "../tools/check/settings.ts";
import { parseFlags, SETTING_FLAGS, UsageError } from "./flags.ts";

const HELP = `Usage: writegate check --config FILE [options]

Validates the settings as serve would, and reaches the store, the API and any caller.jwt.jwks.
The store gets one test entry, which is removed. The API gets one GET. No port is opened,
so it can run beside a gateway.

It takes serve's variables, and its flags, such as --upstream, --store and --preset.
It exits with 2 if a setting is wrong, and with 1 if something cannot be used.
`;

interface CheckResult {
  readonly grade: "ok" | "warning" | "failed";
  readonly name: string;
  readonly text: string;
}

export async function run(args: string[]): Promise<number> {
  const { help, config: configFlag, ...flags } = parseFlags("check", { args, options: SETTING_FLAGS }).values;
  if (help) {
    process.stdout.write(HELP);
    return 0;
  }
  const { env } = process;
  const file = configFlag ?? env.WRITEGATE_CONFIG;
  if (!(file || flags.upstream || env.WRITEGATE_UPSTREAM))
    throw new UsageError("name the settings with --config FILE. See writegate check --help");
  const config = loadSettings(flags, env, file);
  readNamedFiles(config);

  const { length } = config.routes;
  const summary = `${length} ${length === 1 ? "route" : "routes"}${config.observe ? ", observing" : ""}`;
  show({ grade: "ok", name: "settings", text: `${file || "flags and variables"} - ${summary}` });
  for (const text of [...variableWarnings(env), ...hiddenRoutes(config)])
    show({ grade: "warning", name: "settings", text });

  const results = (await Promise.all(checksFor(config).map(resultsOf))).flat();
  results.forEach(show);
  return results.some(({ grade }) => grade === "failed") ? 1 : 0;
}

async function resultsOf({ name, subject, run }: Check): Promise<CheckResult[]> {
  const warnings: CheckResult[] = [];
  const result = await run((text) => warnings.push({ grade: "warning", name, text })).then(
    (found): CheckResult => ({ grade: "ok", name, text: `${subject} - ${found}` }),
    (error: Error): CheckResult => ({ grade: "failed", name, text: `${subject} - ${error.message}` }),
  );
  return [result, ...warnings];
}

function show({ grade, name, text }: CheckResult): void {
  console.log(`${grade.padEnd(8)} ${name.padEnd(9)} ${printable(text)}`);
}
