import type { WriteRecord } from "../record.ts";
import { type Guest, isBlank, type Write } from "../write.ts";

// Decides whether a caller without credentials is plausibly the one who made an earlier write from the same address.

/** Whether the caller may be told the id that the API returned for the stored write. */
export function mayLearnId(write: Write, record: WriteRecord): boolean {
  // Anonymous browsers all look alike, so a browser gets the API's id only if it sends the write's request id.
  return hasIdOf(write, record) || (mayBeSameGuest(write, record) && !write.guest?.isBrowser);
}

/** Whether the request may come from the same person as the stored write. It always may if it has credentials. */
export function mayBeSameGuest(write: Write, record: WriteRecord): boolean {
  const { guest } = write;
  // Several anonymous people may share one IP address. So an anonymous request also needs the stored write's request
  // id, or else a non-blank body and the same client program.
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
  // Anybody at the same address could compute the content key. So an anonymous caller sees the id only if it uses the
  // same client program as the write did. Browsers and blank bodies never qualify, because they all look alike.
  return guest === undefined || (!guest.isBrowser && !record.blank && sameProgram(guest, record));
}
