export const NO_BYTES = new Uint8Array();

/** Returns a Buffer that shares its memory with `bytes`. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Returns a string with one character for each byte, which also preserves bytes that are not valid UTF-8. */
export function latin1Of(bytes: Uint8Array): string {
  return asBuffer(bytes).toString("latin1");
}
