import { type ParseArgsConfig, parseArgs } from "node:util";

/** The command line is wrong. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}

export function parseFlags<T extends ParseArgsConfig>(
  command: string,
  config: T,
): ReturnType<typeof parseArgs<T>> {
  try {
    return parseArgs(config);
  } catch (error) {
    const [fault] = (error as Error).message.split(/\.\s/);
    throw new UsageError(`${fault}. See writegate ${command} --help`);
  }
}

/** The flags that `serve` and `check` share, so that `check` tests exactly what `serve` would run. */
export const SETTING_FLAGS = {
  upstream: { type: "string" },
  listen: { type: "string" },
  store: { type: "string" },
  config: { type: "string" },
  workers: { type: "string" },
  preset: { type: "string" },
  protocol: { type: "string" },
  observe: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;
