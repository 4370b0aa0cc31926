import { asBuffer } from "../util/bytes.ts";
import { hasSecretMember, type Secrets } from "./mask.ts";

const CR = 0x0d;
const COLON = 0x3a;
const EQUALS = 0x3d;
const GREATER_THAN = 0x3e;

const SLOT_BITS = 10;
const MAX_REMEMBERED_NAME = 128;
/**
 * Caches the last harmless member name for each hash slot, with its quotes, because an API's bodies repeat their names.
 * A Map would need a new string for every name in every body, which would be most of the cost of a search.
 */
const harmlessNames = new WeakMap<Secrets, string[]>();

/**
 * Finds out whether a payload has a secret member, with the same result as `hasSecretMember` on its whole text.
 *
 * The JSON scanner that computes the content key calls this class, as its `StringVisitor`, for each name and string.
 * Only names that are not known to be harmless, and strings that may have members inside them, are searched. If the
 * scanner has not read the payload to its end as JSON, the whole payload is searched.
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
    this.harmless = harmlessNames.get(secrets) ?? new Array<string>(2 ** SLOT_BITS).fill("");
    harmlessNames.set(secrets, this.harmless);
  }

  /** Call this after the content key has been computed. An earlier call has to search the whole payload. */
  holdsSecret(): boolean {
    if (!this.hasSeenAll) this.search(0, this.payload.length);
    return this.hasFound;
  }

  visitName(start: number, end: number, valueStart: number): void {
    // The search needs the beginning of the value, because a member that is null holds no secret.
    if (!this.isHarmlessName(start, end)) this.search(start, valueStart + "null".length);
  }

  visitValue(start: number, end: number): void {
    const { payload } = this;
    // A string that is followed by CRLF is searched too. `hasSecretMember` takes it for the name of a multipart field,
    // even in JSON, and this class must give the same result.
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
