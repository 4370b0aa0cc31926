import type { WriteRecord } from "../record.ts";
import { type Guest, isBlank, type Write } from "../write.ts";

// Decides whether a caller without credentials is plausibly the one who made an earlier write from the same address.

/**
 * Whether the caller may be told the id that the API returned for the stored write. A caller with credentials always
 * may, and so may a caller that sends the write's request id.
 * Any other caller may be somebody else at the same address. It is told the id only if it sends a non-blank body from
 * the same client program that made the write. That program must not be a browser, because anonymous browsers all look
 * alike.
 */
export function mayLearnId(write: Write, record: WriteRecord): boolean {
  return hasIdOf(write, record) || (mayBeSameGuest(write, record) && !write.guest?.isBrowser);
}

/**
 * Whether the request may come from the same person as the stored write. This is always true of a caller with
 * credentials. An anonymous caller may share its address with others, so it must either send the write's request id, or
 * send a non-blank body from the same client program (judged by headers such as User-Agent).
 */
export function mayBeSameGuest(write: Write, record: WriteRecord): boolean {
  const { guest } = write;
  return guest === undefined || hasIdOf(write, record) || (!isBlank(write) && sameProgram(guest, record));
}

function hasIdOf({ minted, requestId }: Write, record: WriteRecord): boolean {
  return !minted && requestId === record.requestId;
}

function sameProgram(guest: Guest, { program }: WriteRecord): boolean {
  return program === undefined || program === guest.program;
}

/**
 * Whether a caller that looks a write up by its content key may see the id that the API returned. A caller with
 * credentials always may. An anonymous caller may be somebody else at the same address, and anybody can compute a
 * content key. So all of these must hold for an anonymous caller:
 * - It is not a browser, because anonymous browsers all look alike.
 * - The write's body was not blank.
 * - It seems to be the same client program that made the write.
 */
export function mayLookUpId(guest: Guest | undefined, record: WriteRecord): boolean {
  return guest === undefined || (!guest.isBrowser && !record.blank && sameProgram(guest, record));
}
