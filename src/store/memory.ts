import { ANY, type Change, type Entry } from "../engine/entry.ts";
import { pageOf, scanFor, unknownAmong } from "../engine/listing.ts";
import type { Ms } from "../engine/policy.ts";
import { type StoredWrite, writeIn } from "../engine/rules/snapshot.ts";
import {
  type Conflict,
  type Page,
  type Query,
  type Store,
  strictlyRising,
  type UnknownCount,
} from "../engine/store.ts";
import { StoreError } from "../engine/store-error.ts";

export type MemoryRows = Map<string, { readonly entry: Entry; count: number }>;

/**
 * The simplest implementation of `Store`, for tests. No setting selects it, since it forgets every write at a restart.
 */
export class MemoryStore implements Store {
  readonly atomic = true;
  readonly now = strictlyRising(() => Date.now());
  private readonly rows: MemoryRows;
  private closed = false;

  /** Stores that are given the same `rows` share their data, like several connections to one database. */
  constructor(rows: MemoryRows = new Map()) {
    this.rows = rows;
  }

  async read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    this.begin(deadline);
    return keys.map((key) => this.rows.get(key)?.entry);
  }

  async swap(changes: readonly Change[], deadline: Ms): Promise<Conflict | undefined> {
    this.begin(deadline);
    for (const { key, expected } of changes) {
      const entry = this.rows.get(key)?.entry;
      if (expected !== ANY && expected !== entry?.revision) return { key, entry };
    }
    for (const { key, next, restartsCount } of changes) {
      const count = restartsCount ? 1 : (this.rows.get(key)?.count ?? 1);
      if (next) this.rows.set(key, { entry: next, count });
      else this.rows.delete(key);
    }
    return undefined;
  }

  async count(key: string, deadline: Ms): Promise<number | undefined> {
    this.begin(deadline);
    const row = this.rows.get(key);
    return row && ++row.count;
  }

  async list(query: Query): Promise<Page<StoredWrite>> {
    const scan = async (): Promise<Page<StoredWrite>> => ({ writes: this.writes(), next: undefined });
    return pageOf(await scanFor(query, this.now(), scan), query.limit);
  }

  async countUnknown(): Promise<UnknownCount> {
    return unknownAmong(this.writes(), this.now());
  }

  async close(): Promise<void> {
    this.closed = true;
  }

  private writes(): StoredWrite[] {
    this.begin(Number.POSITIVE_INFINITY);
    return [...this.rows].flatMap(([key, { entry }]) => (key.startsWith("w:") && writeIn(key, entry)) || []);
  }

  private begin(deadline: Ms): void {
    const now = this.now();
    if (this.closed) throw new StoreError("the store is closed");
    if (now > deadline) throw new StoreError("a call reached the store after its deadline");
    for (const [key, { entry }] of this.rows) if (entry.expiresAt <= now) this.rows.delete(key);
  }
}
