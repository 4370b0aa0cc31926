import { createRequire } from "node:module";

/**
 * Returns the path of a file in this package, such as a worker thread's script. `name` is its key under `imports` in
 * package.json, such as "#inspect-thread".
 */
export function builtFile(name: string): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(name);
  } catch {
    // The file cannot be found, as when an application has bundled writegate into its own code.
    return undefined;
  }
}
