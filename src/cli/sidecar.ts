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
  // The sidecar ignores signals, and stops only when its standard input ends. A supervisor may send SIGTERM to both the
  // sidecar and the client program that started it. The client then finishes its calls in flight, and the sidecar must
  // still be running to save their outcomes.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => undefined);
  // Output errors are ignored, because the outcomes of a client's calls must be saved even after the client has died.
  process.stdout.on("error", () => undefined);
  const { serveClient } = await import("../sidecar/sidecar.ts");
  return (await serveClient(process.stdin, process.stdout, adopt("log", process.stderr))) ? 0 : 1;
}
