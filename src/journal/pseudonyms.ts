import { createHmac, randomBytes } from "node:crypto";
import { memoize } from "../util/memoize.ts";

const CALLER_DIGITS = 12;

/**
 * Makes the keyed hashes that the journal shows instead of plain hashes. With a plain hash, a reader of the journal
 * could test guesses at a password or a PIN. Gateways that share the secret show the same pseudonyms.
 */
export class Pseudonyms {
  /**
   * The HMAC key. It starts as a random value, and `use` replaces it with the shared one from the store. Pseudonyms
   * made before that are just as hard to guess, but do not match those of other gateways.
   */
  secret = randomBytes(32).toString("base64url");
  caller = this.callersUnder(this.secret);

  use(secret: string): void {
    if (secret === this.secret) return;
    this.secret = secret;
    this.caller = this.callersUnder(secret);
  }

  contentKey({ contentKey, holdsSecret }: { contentKey: string; holdsSecret?: boolean }): string {
    return holdsSecret ? `keyed:${keyed(this.secret, contentKey)}` : contentKey;
  }

  private callersUnder(secret: string): (caller: string) => string {
    return memoize((caller) => keyed(secret, caller).slice(0, CALLER_DIGITS));
  }
}

function keyed(secret: string, hash: string): string {
  return createHmac("sha256", secret).update(hash).digest("hex");
}
