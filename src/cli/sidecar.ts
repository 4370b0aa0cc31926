import { parseFlags } from "./flags.ts";
import { adopt } from "./stdio.ts";

const HELP = `Usage: writegate sidecar

Guards the functions of a program in another language, which starts this command and sends it
JSON lines. The Python package does that for you: see docs/python.md. To write a client for
another language, see spec/sidecar.md.
`;

export async function run(args: string[]): Promise<number> {
  const { values } = parseFlags("sidecar", { args, options: { help: { type: "boolean", short: "h" } } });
  if (values.help || process.stdin.isTTY) {
    process.stdout.write(HELP);
    return values.help ? 0 : 2;
  }
  // Signals are ignored, and only the end of standard input stops the sidecar. A supervisor may signal the client and
  // its sidecar together. The client then finishes its running functions, and needs the sidecar to save their outcomes.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => undefined);
  // Output errors are ignored, because the outcomes of a client's calls must be saved even after the client has died.
  process.stdout.on("error", () => undefined);
  const { serveClient } = await import("../sidecar/sidecar.ts");
  return (await serveClient(process.stdin, process.stdout, adopt("log", process.stderr))) ? 0 : 1;
}
