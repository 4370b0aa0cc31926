import { createRequire } from "node:module";

/**
 * A built file that is not imported, such as a thread's, by its name under `imports` in package.json. A bundle has no such file, and then this gives
 * undefined.
 */
export function builtFile(name: string): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(name);
  } catch {
    return undefined;
  }
}
