import { setTimeout as sleep } from "node:timers/promises";
import { createLocalJWKSet } from "jose";
import type { JwtRule } from "../../config/caller.ts";
import type { KeySet } from "../../config/key-set.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Log } from "../../journal/log.ts";

/** How often the keys are fetched again, which limits how long a key that the issuer has withdrawn is still accepted. */
const REFRESH_EVERY: Ms = 5 * 60_000;
const RETRY_EVERY: Ms = 10_000;
/**
 * The shortest time between two fetches of the issuer's keys. A token signed with an unknown key causes a fetch, so
 * without this limit any caller could flood the issuer with requests.
 */
const PAUSE: Ms = 1000;

/** Reads a JSON Web Key Set from a URL or a file. */
export type ReadKeySet = (source: string) => Promise<KeySet>;
export type Keys = ReturnType<typeof createLocalJWKSet>;

/**
 * Caches a token issuer's public keys.
 *
 * jose's `createRemoteJWKSet` is not used, because it can fail to verify a valid token:
 * - It drops its keys when the issuer is down.
 * - For a while after each fetch, it rejects a newly added key.
 */
export class IssuerKeys {
  private readonly source: JwtRule["jwks"];
  private readonly readKeySet: ReadKeySet;
  private readonly log: Log;
  private keys: Keys | undefined;
  private keysFrom = Number.NEGATIVE_INFINITY;
  private refreshAt = Number.POSITIVE_INFINITY;
  private lastBegun = Number.NEGATIVE_INFINITY;
  /**
   * A fetch that has been asked for but has not begun, because fetches must be at least `PAUSE` apart. Every call of
   * `latest` during that wait shares this one fetch.
   */
  private next: Promise<Keys | undefined> | undefined;

  constructor(source: JwtRule["jwks"], readKeySet: ReadKeySet, log: Log) {
    this.readKeySet = readKeySet;
    this.source = source;
    this.log = log;
    if (typeof source !== "string") this.keys = createLocalJWKSet(source);
  }

  /** Returns the last keys that were fetched, however old they are, and refreshes old ones in the background. */
  cached(): Keys | undefined {
    if (performance.now() >= this.refreshAt) {
      this.refreshAt = performance.now() + RETRY_EVERY;
      void this.latest();
    }
    // Old keys are better than none. Without keys, requests with valid tokens are refused while the issuer is down.
    return this.keys;
  }

  /**
   * Fetches the issuer's current keys, or returns undefined if the fetch fails. A fetch that is already under way is
   * not reused, because it could miss a key that the issuer has just added.
   */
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
      // A slow fetch must not overwrite the keys from one that began later.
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
