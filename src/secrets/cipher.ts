import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Returns the nonce, the tag and the encrypted parts, in that order. Stores hold this format. */
export function encrypt(parts: readonly (string | Uint8Array)[], secret: string): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, keyFrom(secret, nonce), nonce);
  const encrypted = [...parts.map((part) => cipher.update(part)), cipher.final()];
  return Buffer.concat([nonce, cipher.getAuthTag(), ...encrypted]);
}

/** Returns undefined if the bytes were encrypted with another secret, or have been changed. */
export function decrypt(bytes: Uint8Array, secret: string): Buffer | undefined {
  const nonce = bytes.subarray(0, NONCE_BYTES);
  try {
    const decipher = createDecipheriv(CIPHER, keyFrom(secret, nonce), nonce, { authTagLength: TAG_BYTES });
    decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
  } catch {
    return undefined;
  }
}

/**
 * Derives the encryption key from a secret. A plain hash would not do: the store already holds a hash of the caller's
 * secret, and reading the store must not reveal the key.
 */
function keyFrom(secret: string, nonce: Uint8Array): Buffer {
  return createHmac("sha256", nonce).update("writegate seal\n").update(secret).digest();
}
