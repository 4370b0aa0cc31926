import { digest } from "../../util/digest.ts";
import type { WriteFacts } from "../record.ts";

/**
 * Returns the key that a handler passes on to other systems, such as a payment provider. It is derived from the random
 * id of the write's first claim, so all attempts share it, no other write has it, and it says nothing about the caller.
 */
export function effectKeyOf({ firstClaimId, claimId }: Pick<WriteFacts, "firstClaimId" | "claimId">): string {
  return effectKeyFrom(firstClaimId ?? claimId);
}

/** The key has the form of a UUID, because some providers accept no other. */
export function effectKeyFrom(seed: string): string {
  const hex = digest(["effect", seed]);
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20)}`;
}
