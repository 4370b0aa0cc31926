import { sha256Hex } from "../key/sha256.ts";

/** 128 bits of SHA-256. JSON keeps the parts apart, whatever they hold. */
export function digest(parts: readonly string[]): string {
  return sha256Hex(JSON.stringify(parts)).slice(0, 32);
}
