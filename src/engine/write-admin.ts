import { VOIDED_NAME } from "./listing.ts";
import type { Ms, Policy } from "./policy.ts";
import { isVoided, stateOf, type WriteFacts, type WriteRecord, type WriteState } from "./record.ts";
import {
  type Obstacle,
  obstacleTo,
  planRuling,
  type Resolution,
  type Ruling,
  type Subject,
  type UnknownCause,
  unknownCauseOf,
} from "./rules/ruling.ts";
import type { Snapshot, StoredWrite } from "./rules/snapshot.ts";
import type { Runtime } from "./runtime.ts";
import {
  type Page,
  type Query,
  readUntilComplete,
  STORE_TIMEOUT,
  type Store,
  type UnknownCount,
  type WriteEvent,
} from "./store.ts";
import { StoreError } from "./store-error.ts";

export interface Listed {
  /** The write's store key, by which operators refer to it. */
  readonly key: string;
  readonly record: WriteRecord;
  readonly state: WriteState;
  readonly failure: UnknownCause | undefined;
  readonly expiresAt: Ms;
}

export type RulingResult =
  /** The ruling was carried out. `write` shows the write as it was before the ruling. */
  | { readonly done: true; readonly write: Listed }
  | { readonly done: false; readonly why: "not-found" | Obstacle; readonly write?: Listed };

const CHECK_LIFETIME: Ms = 5000;
const RULING_TRIES = 16;

/** An operator's view of every gateway's writes. Each call fails with a StoreError if the store does. */
export class WriteAdmin {
  private readonly store: Store;
  private readonly runtime: Runtime;
  private readonly policyOf: (facts: WriteFacts) => Policy;

  constructor(store: Store, runtime: Runtime, policyOf: (facts: WriteFacts) => Policy) {
    this.store = store;
    this.runtime = runtime;
    this.policyOf = policyOf;
  }

  /** The store's clock. */
  now(): Ms {
    return this.store.now();
  }

  async list(query: Query): Promise<Page<Listed>> {
    // Stores cannot filter by the state `not-applied`, so this searches for the term `VOIDED_NAME` instead. That misses
    // nothing, because a store lists a not-applied write only if it was voided.
    const find = query.find ?? (query.state === "not-applied" ? VOIDED_NAME : undefined);
    const { writes, next } = await this.store.list({ ...query, find });
    return { writes: writes.map((write) => this.listed(write)), next };
  }

  async show(key: string): Promise<Listed | undefined> {
    const write = await this.read(key, (found) => found);
    return write && this.listed(write);
  }

  resolve(key: string, resolution: Resolution): Promise<RulingResult> {
    return this.carryOut(key, resolution);
  }

  forget(key: string, subject: Subject = {}): Promise<RulingResult> {
    return this.carryOut(key, { ...subject, outcome: "forgotten" });
  }

  countUnknown(): Promise<UnknownCount> {
    return this.store.countUnknown();
  }

  /** Checks the store's health by inserting an entry, as a claim does, so that a full or read-only store fails too. */
  async check(): Promise<void> {
    const { store, runtime } = this;
    const deadline = store.now() + STORE_TIMEOUT;
    const revision = runtime.token();
    const key = `k:${revision}`;
    const next = { revision, value: "{}", expiresAt: deadline + CHECK_LIFETIME };
    await store.swap([{ key, expected: undefined, next }], deadline);
    const [entry] = await store.read([key], deadline);
    if (entry?.revision !== revision) throw new StoreError("the store did not keep what it was given");
  }

  /** Carries out a ruling. If the write changes between the read and the swap, the ruling is checked again. */
  private async carryOut(key: string, ruling: Ruling): Promise<RulingResult> {
    const { store, runtime } = this;
    for (let tries = 0; tries < RULING_TRIES; tries++) {
      const judged = await this.read(key, (found, snapshot) => ({
        found,
        why: obstacleTo(ruling, found, snapshot),
      }));
      if (judged === undefined) return { done: false, why: "not-found" };
      const { found, why } = judged;
      const write = this.listed(found);
      if (why) return { done: false, why, write };

      const policy = this.policyOf(found.record);
      const changes = planRuling(ruling, found, policy, store.now(), runtime.token());
      const event: WriteEvent = { kind: "outcome", key, attempt: found.record };
      const conflict = await store.swap(changes, store.now() + STORE_TIMEOUT, event);
      if (conflict === undefined) return { done: true, write };
    }
    return { done: false, why: "in-flight" };
  }

  /** Reads a write, and returns the result of `rule` for it. Returns undefined if there is no such write. */
  private async read<T>(
    key: string,
    rule: (found: StoredWrite, snapshot: Snapshot) => T,
  ): Promise<T | undefined> {
    const { store } = this;
    if (!/^w:[0-9a-f]{32}$/.test(key)) return undefined;
    return readUntilComplete(store, store.now() + STORE_TIMEOUT, (snapshot) => {
      const voided = snapshot.notApplied(key);
      const found = voided && isVoided(voided.record) ? voided : snapshot.directWrite(key);
      return found && rule(found, snapshot);
    });
  }

  private listed({ key, record, entry }: StoredWrite): Listed {
    const now = this.store.now();
    return {
      key,
      record,
      state: stateOf(record, now),
      failure: unknownCauseOf(record, now),
      expiresAt: entry.expiresAt,
    };
  }
}
