import { setTimeout as sleep } from "node:timers/promises";
import { createLocalJWKSet } from "jose";
import type { JwtRule } from "../../config/caller.ts";
import type { KeySet } from "../../config/key-set.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Log } from "../../journal/log.ts";

/** How long a key that the issuer has withdrawn may go on verifying. */
const REFRESH_EVERY: Ms = 5 * 60_000;
const RETRY_EVERY: Ms = 10_000;
/** Any caller can ask for a reading, with a token that no key fits, so readings are at least this far apart. */
const PAUSE: Ms = 1000;

/** From a URL or a file. */
export type ReadKeySet = (source: string) => Promise<KeySet>;
export type Keys = ReturnType<typeof createLocalJWKSet>;

/**
 * An issuer's keys. jose's own remote set will not do: it drops its keys when the issuer is down, and for
 * a while after each fetch it reports a new key as a wrong one. Either would turn a retry into another caller's write.
 */
export class IssuerKeys {
  private readonly source: JwtRule["jwks"];
  private readonly readKeySet: ReadKeySet;
  private readonly log: Log;
  private keys: Keys | undefined;
  private keysFrom = Number.NEGATIVE_INFINITY;
  private refreshAt = Number.POSITIVE_INFINITY;
  private lastBegun = Number.NEGATIVE_INFINITY;
  /** The reading that has not begun yet. */
  private next: Promise<Keys | undefined> | undefined;

  constructor(source: JwtRule["jwks"], readKeySet: ReadKeySet, log: Log) {
    this.readKeySet = readKeySet;
    this.source = source;
    this.log = log;
    if (typeof source !== "string") this.keys = createLocalJWKSet(source);
  }

  /** The last keys that were read, however old. Old ones are refreshed in the background. */
  atHand(): Keys | undefined {
    if (performance.now() >= this.refreshAt) {
      this.refreshAt = performance.now() + RETRY_EVERY;
      void this.latest();
    }
    return this.keys;
  }

  /** The keys from a reading that begins after this call, and so has any key in use by now. Undefined if it fails. */
  async latest(): Promise<Keys | undefined> {
    if (typeof this.source !== "string") return this.keys;
    this.next ??= this.read(this.source);
    return this.next;
  }

  private async read(source: string): Promise<Keys | undefined> {
    await sleep(Math.max(0, this.lastBegun + PAUSE - performance.now()));
    const begun = performance.now();
    this.lastBegun = begun;
    this.next = undefined;
    try {
      const keys = createLocalJWKSet(await this.readKeySet(source));
      // A slow reading must not undo one that began later.
      if (begun > this.keysFrom) {
        this.keys = keys;
        this.keysFrom = begun;
        this.refreshAt = begun + REFRESH_EVERY;
      }
      return keys;
    } catch (error) {
      const { message, code } = error as NodeJS.ErrnoException;
      this.log.warnRarely(
        `cannot get the keys for caller.jwt from ${source.split("?")[0]}: ${message || code}`,
      );
      return undefined;
    }
  }
}
