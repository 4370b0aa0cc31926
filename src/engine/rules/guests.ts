import type { WriteRecord } from "../record.ts";
import { type Guest, isBlank, type Write } from "../write.ts";

// Decides whether a caller without credentials is plausibly the one who made an earlier write from the same address.

/** Whether the caller may be told the id that the API returned for the stored write. */
export function mayLearnId(write: Write, record: WriteRecord): boolean {
  // Two people's browsers can send identical headers. So an anonymous browser is told the id only if it sends the
  // stored write's request id.
  return hasIdOf(write, record) || (mayBeSameGuest(write, record) && !write.guest?.isBrowser);
}

/**
 * Whether the request may come from the person who made the stored write. Always true for a request with credentials.
 */
export function mayBeSameGuest(write: Write, record: WriteRecord): boolean {
  const { guest } = write;
  // Several anonymous people may share one IP address, so the address is not enough. An anonymous request must either
  // carry the stored write's request id, or come from the same client program with a non-blank body.
  return guest === undefined || hasIdOf(write, record) || (!isBlank(write) && sameProgram(guest, record));
}

function hasIdOf({ minted, requestId }: Write, record: WriteRecord): boolean {
  return !minted && requestId === record.requestId;
}

function sameProgram(guest: Guest, { program }: WriteRecord): boolean {
  return program === undefined || program === guest.program;
}

/**
 * Whether a caller that looks a write up by its content key may see the id that the API returned. `guest` is undefined
 * for a caller with credentials, who always may.
 */
export function mayLookUpId(guest: Guest | undefined, record: WriteRecord): boolean {
  // Anybody can compute a content key, so knowing the key does not prove that the caller made the write.

  // Anonymous callers can share an IP address, so the caller must also use the client program that sent the write. Even
  // that proves too little if the program is a browser or the body was blank, because strangers would often match.
  return guest === undefined || (!guest.isBrowser && !record.blank && sameProgram(guest, record));
}
