import { positionOf } from "./listing.ts";
import type { Ms, Policy } from "./policy.ts";
import { type ProbeRun, planConfirmation } from "./rules/probe.ts";
import type { StoredWrite } from "./rules/snapshot.ts";
import { logStoreError, type Runtime } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";

/**
 * How far the gateways have come in their shared pass through the list of unknown writes. It is stored as JSON, so its
 * fields must stay compatible with other versions of the gateway.
 */
interface PassProgress {
  /** The earliest time at which any gateway may check the next few unknown writes. */
  readonly nextAt: Ms;
  /**
   * The current pass handles the writes that became due for a check between `from` and `to`. `from` is when the
   * previous pass began, and `to` is when this one began.
   */
  readonly from: Ms;
  readonly to: Ms;
  /**
   * The position in the list of unknown writes at which the next gateway continues. It is absent once a pass through
   * the list has finished, until the next pass begins.
   */
  readonly cursor?: string;
}

/**
 * Returns true if this unknown write should be checked now, because it became due for a check after `from` and no later
 * than `to`.
 */
export type Chooser = (write: StoredWrite, from: Ms, to: Ms) => boolean;

export const TURN_PAUSE: Ms = 1000;
const WRITES_PER_TURN = 10;
const PAGE = 100;
const PAGES_PER_TURN = 5;
/**
 * Gateways take turns to check unknown writes. If a gateway dies during its turn, another gateway takes over after this
 * long.
 */
const TURN_LIMIT: Ms = 30_000;
const LIFETIME: Ms = 86_400_000;

/**
 * Goes through the store's unknown writes again and again. One run through the whole list is called a pass. A pass is
 * split into turns of a few writes each. Only one gateway takes each turn, so adding gateways does not add load on the
 * API.
 */
export class UnknownWrites {
  private readonly store: Store;
  private readonly runtime: Runtime;

  constructor(store: Store, runtime: Runtime) {
    this.store = store;
    this.runtime = runtime;
  }

  now(): Ms {
    return this.store.now();
  }

  /** Calls `look` for the next few unknown writes that `pick` accepts. Does nothing if the next turn is not due yet. */
  async takeTurn(name: string, pick: Chooser, look: (write: StoredWrite) => Promise<void>): Promise<void> {
    const { store, runtime } = this;
    // This entry records how far the scan of unknown writes has got. Gateways that pass the same `name` share the
    // entry, so each turn resumes where the previous turn stopped.
    const key = `u:${name}`;
    try {
      const [entry] = await store.read([key], store.now() + STORE_TIMEOUT);
      const last: PassProgress = entry ? JSON.parse(entry.value) : { nextAt: 0, from: 0, to: 0 };
      const now = store.now();
      if (now < last.nextAt) return;
      const pass = last.cursor === undefined ? { ...last, from: last.to, to: now } : last;
      const { writes, cursor } = await this.next(pass, pick);
      // If this turn went through the whole list and found nothing to check, no progress is saved. The next pass then
      // starts at the same `from`, so no span of time is skipped.
      if (writes.length === 0 && cursor === undefined && last.cursor === undefined) return;

      const taken = await this.save(key, entry?.revision, { ...last, nextAt: now + TURN_LIMIT });
      if (taken === undefined) return;
      await Promise.all(writes.map((write) => look(write).catch((error) => logStoreError(runtime, error))));
      await this.save(key, taken, { ...pass, cursor, nextAt: store.now() + TURN_PAUSE });
    } catch (error) {
      logStoreError(runtime, error);
    }
  }

  /** Returns true if this is the only write in the store with its request id. */
  async hasUniqueId({ key, record }: StoredWrite): Promise<boolean> {
    // A minted id is random, and therefore unique. Returning early avoids a search that may read every write in the
    // store.
    if (record.minted) return true;
    const { writes, next } = await this.store.list({ find: record.requestId, limit: PAGE });
    return !next && writes.every((other) => other.key === key || other.record.requestId !== record.requestId);
  }

  /** Stores what the probe has proved. Returns false if the write has changed since the probe was sent. */
  async settle(run: ProbeRun, policy: Policy): Promise<boolean> {
    const { store, runtime } = this;
    const { change, event } = planConfirmation(run, policy, store.now(), runtime.token());
    return (await store.swap([change], store.now() + STORE_TIMEOUT, event)) === undefined;
  }

  private async next(pass: PassProgress, pick: Chooser): Promise<{ writes: StoredWrite[]; cursor?: string }> {
    const writes: StoredWrite[] = [];
    let { cursor } = pass;
    for (let pages = 0; pages < PAGES_PER_TURN; pages++) {
      const page = await this.store.list({ state: "unknown", limit: PAGE, cursor });
      for (const write of page.writes) {
        if (pick(write, pass.from, pass.to) && writes.push(write) === WRITES_PER_TURN)
          return { writes, cursor: positionOf(write.key, write.record.sentAt) };
      }
      cursor = page.next;
      if (cursor === undefined) break;
    }
    return { writes, cursor };
  }

  /** Stores the progress, and returns its new revision. Returns undefined if another gateway changed it first. */
  private async save(
    key: string,
    expected: string | undefined,
    progress: PassProgress,
  ): Promise<string | undefined> {
    const { store, runtime } = this;
    const now = store.now();
    const next = { revision: runtime.token(), value: JSON.stringify(progress), expiresAt: now + LIFETIME };
    return (await store.swap([{ key, expected, next }], now + STORE_TIMEOUT)) ? undefined : next.revision;
  }
}
