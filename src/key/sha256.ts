import { sha256 } from "@noble/hashes/sha2.js";

import { encoder } from "./utf8.ts";

interface NodeCrypto {
  hash(algorithm: "sha256", data: Uint8Array | string): string;
}

interface Runtime {
  process?: { getBuiltinModule?(id: "node:crypto"): Partial<NodeCrypto> | undefined };
}

// Asked for at run time and not imported, so that a bundler has no Node module to resolve.
const nativeHash = (globalThis as Runtime).process?.getBuiltinModule?.("node:crypto")?.hash;

export function sha256Hex(data: Uint8Array | string): string {
  if (nativeHash) return nativeHash("sha256", data);
  const hash = sha256(typeof data === "string" ? encoder.encode(data) : data);
  // The library's own function for this would take 1% of the browser bundle.
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
