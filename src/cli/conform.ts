import { randomInt } from "node:crypto";
import { checkCases, checkVectors, type Round, shrink } from "../tools/conform/check.ts";
import { Program } from "../tools/conform/program.ts";
import { LEVELS, type Port } from "../tools/conform/protocol.ts";
import { caseReport, count, vectorsReport } from "../tools/conform/report.ts";
import { vectorsFor } from "../tools/conform/vectors.ts";
import { parseFlags, UsageError } from "./flags.ts";
import { showStatus } from "./output.ts";

const HELP = `Usage: writegate conform [options] -- COMMAND [ARGUMENT...]

Tests a program, in any language, against the published vectors and then against generated cases.
The program reads one JSON object a line, and answers each with one line. Bodies are in base64.

  --level jcs    {"body"} -> {"canonical"} or {"error"}: plain RFC 8785
  --level core   {"operation","resource","body"} -> {"key"} or {"error"}: the key of a JSON body
  --level full   adds "contentType" and "options" (the default)

  --runs N       how many cases to generate (default 10000)
  --seed S       a whole number that fixes the cases (default: a random one)
  --timeout S    how many seconds to wait for each answer, the first included (default 30)

The exit status is 0 if all agree, 1 on a disagreement, and 2 if the program cannot be run, hangs or
does not speak the protocol. See docs/conformance.md.
`;

const OPTIONS = {
  level: { type: "string", default: "full" },
  runs: { type: "string", default: "10000" },
  seed: { type: "string" },
  timeout: { type: "string", default: "30" },
  help: { type: "boolean", short: "h" },
} as const;

/** fast-check uses 32 bits of a seed. */
const MAX_SEED = 2 ** 32 - 1;

const MAX_TIMEOUT_SECONDS = 86_400;

export async function run(args: string[]): Promise<number> {
  const { values, positionals: command } = parseFlags("conform", {
    args,
    options: OPTIONS,
    allowPositionals: true,
  });
  if (values.help) {
    process.stdout.write(HELP);
    return 0;
  }
  const level = LEVELS.find((name) => name === values.level.trim().toLowerCase());
  if (!level) throw new UsageError(`--level must be jcs, core or full, not "${values.level}"`);
  const runs = wholeNumber("runs", values.runs, 0, Number.MAX_SAFE_INTEGER);
  const seed =
    values.seed === undefined ? randomInt(MAX_SEED) : wholeNumber("seed", values.seed, 0, MAX_SEED);
  const timeoutMs = 1000 * wholeNumber("timeout", values.timeout, 1, MAX_TIMEOUT_SECONDS);
  if (!command[0])
    throw new UsageError("name the program to test, as in writegate conform -- python3 port.py");

  const program = new Program(command, timeoutMs);
  try {
    const agreed = await conform(program, { level, seed, runs }, command);
    await program.finish();
    return agreed ? 0 : 1;
  } finally {
    showStatus("");
    program.kill();
  }
}

/**
 * Checks the implementation under test against the fixed test vectors, and then against randomly generated cases. The
 * random cases run even if a vector has failed, so that one known fault does not hide other faults.
 */
async function conform(port: Port, round: Round, command: readonly string[]): Promise<boolean> {
  const vectors = vectorsFor(round.level);
  showStatus("Waiting for the answers to the vectors");
  const failedVectors = await checkVectors(port, vectors);
  print(vectorsReport(vectors.length, failedVectors));

  const failedCase = await checkCases(port, round, (agreed) =>
    showStatus(`${count(agreed)} of ${count(round.runs)} cases`),
  );
  if (failedCase) {
    showStatus("Shrinking a disagreement");
    print(caseReport(await shrink(port, failedCase), round.seed, command));
    return false;
  }
  print(`${count(round.runs)} cases agree (level ${round.level}, seed ${round.seed}).`);
  return failedVectors.length === 0;
}

function print(text: string): void {
  showStatus("");
  console.log(text);
}

function wholeNumber(flag: string, text: string, min: number, max: number): number {
  const number = /^\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (number >= min && number <= max) return number;
  throw new UsageError(`--${flag} must be a whole number from ${min} to ${max}, not "${text}"`);
}
