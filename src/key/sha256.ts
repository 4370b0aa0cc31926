import { sha256 } from "@noble/hashes/sha2.js";

import { encoder } from "./utf8.ts";

interface NodeCrypto {
  hash(algorithm: "sha256", data: Uint8Array | string): string;
}

interface NodeGlobals {
  process?: { getBuiltinModule?(id: "node:crypto"): Partial<NodeCrypto> | undefined };
}

// node:crypto is looked up at run time and not imported, so that a browser bundler has no Node module to resolve.
const nativeHash = (globalThis as NodeGlobals).process?.getBuiltinModule?.("node:crypto")?.hash;

export function sha256Hex(data: Uint8Array | string): string {
  if (nativeHash) return nativeHash("sha256", data);
  const hash = sha256(typeof data === "string" ? encoder.encode(data) : data);
  // The hash library has a function for hex, but importing it would add 1% to the browser bundle.
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
