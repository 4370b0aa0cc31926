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
 * Caches member names that were found not to look secret, because an API's bodies repeat the same names. There is one
 * array for each `secrets` setting. The array is a hash table, indexed by a hash of a name's bytes. Each slot holds the
 * latest harmless name with that hash, including its quotes. A Map is not used, because each look-up would first have
 * to turn the bytes into a string, and that would be most of a search's cost.
 */
const harmlessNamesUnder = memoizeWeakly((_secrets: Secrets) => new Array<string>(2 ** SLOT_BITS).fill(""));

/**
 * Finds out whether a payload has a member with a secret-looking name, such as `password`. It gives the same result as
 * `hasSecretMember` on the whole text, but faster.
 *
 * The JSON scanner that computes the content key reports each name and string to this class, as its `StringVisitor`. A
 * name is searched unless it is cached as harmless. A string is searched only if it may contain members of its own, as
 * `"a=1&token=x"` does. If the scanner did not read the payload to its end as JSON, the whole payload is searched.
 */
export class SecretSearch {
  private readonly payload: Buffer;
  private readonly secrets: Secrets;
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
    // This value-by-value search must find the same secrets as a search of the whole text. The whole-text search takes
    // any quoted string before a CRLF for the name of a multipart field, even in JSON. So a string value that is
    // followed by CRLF is searched here too.
    let mayHoldMember = payload[end] === CR;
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
