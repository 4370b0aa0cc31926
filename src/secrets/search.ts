import { asBuffer } from "../util/bytes.ts";
import { memoizeWeakly } from "../util/memoize.ts";
import { hasSecretMember, type Secrets } from "./mask.ts";

const CR = 0x0d;
const COLON = 0x3a;
const EQUALS = 0x3d;
const GREATER_THAN = 0x3e;

const SLOT_BITS = 10;
const MAX_REMEMBERED_NAME = 128;
/**
 * For each `secrets` setting, a cache of the member names that were found not to look secret. It pays off because an
 * API's bodies repeat the same names.
 */
const harmlessNamesUnder = memoizeWeakly((_secrets: Secrets) => new Array<string>(2 ** SLOT_BITS).fill(""));

/**
 * Detects whether a payload has a member with a secret-looking name, such as `password`. To avoid a second pass over
 * the payload, it checks each string during the JSON scan that computes the content key.
 */
export class SecretSearch {
  private readonly payload: Buffer;
  private readonly secrets: Secrets;
  /**
   * A hash table of names that do not look secret, stored with their quotes. On a collision, the new name replaces the
   * old one.
   */
  private readonly harmless: string[];
  private hasFound = false;
  private hasSeenAll = false;

  constructor(payload: Uint8Array, secrets: Secrets) {
    this.payload = asBuffer(payload);
    this.secrets = secrets;
    this.harmless = harmlessNamesUnder(secrets);
  }

  /**
   * Call this after the content key has been computed, because the scan for that key does most of the search. An
   * earlier call gives the same result, but is slower.
   */
  holdsSecret(): boolean {
    // If the payload was not scanned to its end as JSON, all of it is searched now.
    if (!this.hasSeenAll) this.search(0, this.payload.length);
    return this.hasFound;
  }

  visitName(start: number, end: number, valueStart: number): void {
    // A member whose value is null, such as `"password": null`, is not a secret. The search can tell only if it sees
    // the value, so the searched range includes the value's first four bytes.
    if (!this.isHarmlessName(start, end)) this.search(start, valueStart + "null".length);
  }

  visitValue(start: number, end: number): void {
    const { payload } = this;
    // To `hasSecretMember`, a quoted string followed by CRLF looks like a multipart field name, even in JSON. This
    // class must agree with that function, so it searches those strings too.
    let mayHoldMember = payload[end] === CR;
    // A string with `:`, `=` or `>` in it may contain members of its own, as `"a=1&token=x"` does.
    for (let at = start; at < end && !mayHoldMember; at++) {
      const byte = payload[at];
      mayHoldMember = byte === COLON || byte === EQUALS || byte === GREATER_THAN;
    }
    if (mayHoldMember) this.search(start, end + "\r\n".length);
  }

  visitEnd(): void {
    this.hasSeenAll = true;
  }

  private search(start: number, end: number): void {
    this.hasFound ||= hasSecretMember(this.payload.toString("latin1", start, end), this.secrets);
  }

  private isHarmlessName(start: number, end: number): boolean {
    const { payload, harmless } = this;
    if (end - start > MAX_REMEMBERED_NAME) return false;
    // The name is hashed straight from its bytes. A Map would need the name as a string, and making that string would
    // be most of a search's cost.
    let hash = 0;
    for (let at = start; at < end; at++) hash = Math.imul(hash ^ payload[at], 0x9e3779b1);
    const slot = hash >>> (32 - SLOT_BITS);
    if (isTextAt(payload, start, end, harmless[slot])) return true;
    const name = payload.toString("latin1", start, end);
    if (hasSecretMember(`${name}:`, this.secrets)) return false;
    harmless[slot] = name;
    return true;
  }
}

function isTextAt(bytes: Uint8Array, start: number, end: number, text: string): boolean {
  if (text.length !== end - start) return false;
  for (let at = start; at < end; at++) if (bytes[at] !== text.charCodeAt(at - start)) return false;
  return true;
}
