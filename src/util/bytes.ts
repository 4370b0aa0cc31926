export const NO_BYTES = new Uint8Array();

/** The same bytes, not a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** One character for each byte, so that also those which are not UTF-8 stay as they are. */
export function latin1Of(bytes: Uint8Array): string {
  return asBuffer(bytes).toString("latin1");
}
