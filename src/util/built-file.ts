import { createRequire } from "node:module";

/**
 * Returns the path of a file that ships with this package and is not imported, such as a worker thread's script. `name`
 * is its key under `imports` in package.json, such as "#inspect-thread". Returns undefined if the file cannot be found,
 * as when an application has bundled writegate into its own code.
 */
export function builtFile(name: string): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(name);
  } catch {
    return undefined;
  }
}
