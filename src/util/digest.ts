import { sha256Hex } from "../key/sha256.ts";

/**
 * Returns 128 bits of the parts' SHA-256, in hex. The parts are encoded as JSON, so that ["ab", "c"] and ["a", "bc"]
 * differ.
 */
export function digest(parts: readonly string[]): string {
  return sha256Hex(JSON.stringify(parts)).slice(0, 32);
}
