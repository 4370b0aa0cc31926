import { createRequire } from "node:module";

/**
 * Returns the path of a built file that is loaded by path, such as a worker thread's script. `name` is its key under
 * `imports` in package.json. Returns undefined in a bundle, which has no such file.
 */
export function builtFile(name: string): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(name);
  } catch {
    return undefined;
  }
}
