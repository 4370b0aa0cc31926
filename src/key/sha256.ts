import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";

interface NodeCrypto {
  hash(algorithm: "sha256", data: Uint8Array): string;
}

interface Runtime {
  process?: { getBuiltinModule?(id: "node:crypto"): Partial<NodeCrypto> | undefined };
}

// Asked for at run time and not imported, so that a bundler has no Node module to resolve.
const nativeHash = (globalThis as Runtime).process?.getBuiltinModule?.("node:crypto")?.hash;

export function sha256Hex(bytes: Uint8Array): string {
  return nativeHash ? nativeHash("sha256", bytes) : bytesToHex(sha256(bytes));
}
