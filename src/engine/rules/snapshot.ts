import type { Entry } from "../entry.ts";
import type { Ms } from "../policy.ts";
import type { IndexRecord, WriteRecord } from "../record.ts";
import { parseRecord } from "../record-text.ts";

/** A write as it was read from the store. */
export interface StoredWrite {
  readonly key: string;
  readonly entry: Entry;
  readonly record: WriteRecord;
}

/** Parses an entry as a write. Returns undefined for an alias, which only points from a request id to a write. */
export function writeIn(key: string, entry: Entry): StoredWrite | undefined {
  const record = parseRecord(entry.value);
  return record.state === "alias" ? undefined : { key, entry, record };
}

interface Slot {
  readonly entry: Entry | undefined;
  parsed: unknown;
}

/**
 * The entries that have been read from the store so far. The rules read from a snapshot instead of the store, which
 * keeps them pure.
 */
export class Snapshot {
  now: Ms;
  sawEntries = false;
  private readonly slots = new Map<string, Slot>();
  private unread: string[] = [];
  private storeIsEmpty = false;

  constructor(now: Ms) {
    this.now = now;
  }

  /** A snapshot in which every key is known to be absent. */
  static ofEmptyStore(now: Ms): Snapshot {
    const snapshot = new Snapshot(now);
    snapshot.storeIsEmpty = true;
    return snapshot;
  }

  /**
   * Returns the entry under this key. A key that has not been read yet looks absent, and is queued for `takeUnread`.
   */
  entry(key: string): Entry | undefined {
    return this.storeIsEmpty ? undefined : this.slot(key).entry;
  }

  /** Returns the write under this key, following an alias. A write that was not applied counts as absent. */
  write(key: string): StoredWrite | undefined {
    const entry = this.entry(key);
    const record = entry && this.parse(key, entry, parseRecord);
    if (record?.state !== "alias") return this.directWrite(key);
    // The write that an alias points to may have been rejected, and its key reused by a different write. So the alias
    // is followed only if it has the same content key as the write now stored there.
    const first = this.directWrite(record.of);
    return first?.record.contentKey === record.contentKey ? first : undefined;
  }

  /** Returns the parsed JSON under a key that holds something other than a write. */
  value<Value>(key: string): Value | undefined {
    const entry = this.entry(key);
    return entry && this.parse<Value>(key, entry, JSON.parse);
  }

  /** The keys in an index record, oldest first. */
  keysIn(index: string): readonly string[] {
    return this.value<IndexRecord>(index)?.writes ?? [];
  }

  /** Returns the writes in an index record, without those that have expired or were not applied. */
  indexed(index: string | undefined): StoredWrite[] {
    const keys = index === undefined ? [] : this.keysIn(index);
    return keys.map((key) => this.directWrite(key)).filter((found) => found !== undefined);
  }

  /**
   * Queues any of these keys that have not yet been read from the store. Returns true if the whole queue is empty, so a
   * key from an earlier call can also make it return false.
   */
  knows(keys: readonly (string | undefined)[]): boolean {
    for (const key of keys) if (key !== undefined) this.entry(key);
    return this.unread.length === 0;
  }

  /** Returns the keys that were asked for and not yet read. The engine reads them, and then runs the rules again. */
  takeUnread(): string[] {
    const keys = this.unread;
    this.unread = [];
    return keys;
  }

  add(key: string, entry: Entry | undefined): void {
    this.slots.set(key, { entry, parsed: undefined });
    this.sawEntries ||= entry !== undefined;
  }

  /** Returns the write under this key, without following an alias. A write that was not applied counts as absent. */
  directWrite(key: string): StoredWrite | undefined {
    const found = this.anyWrite(key);
    return found?.record.state === "not-applied" ? undefined : found;
  }

  /** Returns the write under this key only if it was not applied. An alias is not followed. */
  notApplied(key: string): StoredWrite | undefined {
    const found = this.anyWrite(key);
    return found?.record.state === "not-applied" ? found : undefined;
  }

  /** The writes in an index record that were not applied, oldest first. */
  notAppliedIn(index: string | undefined): StoredWrite[] {
    return index === undefined ? [] : this.keysIn(index).flatMap((key) => this.notApplied(key) ?? []);
  }

  private anyWrite(key: string): StoredWrite | undefined {
    const entry = this.entry(key);
    if (entry === undefined) return undefined;
    const record = this.parse(key, entry, parseRecord);
    return record.state === "alias" ? undefined : { key, entry, record };
  }

  private slot(key: string): Slot {
    let slot = this.slots.get(key);
    if (slot === undefined) {
      slot = { entry: undefined, parsed: undefined };
      this.slots.set(key, slot);
      this.unread.push(key);
    }
    return slot;
  }

  private parse<Value>(key: string, entry: Entry, parse: (text: string) => Value): Value {
    const slot = this.slot(key);
    slot.parsed ??= parse(entry.value);
    return slot.parsed as Value;
  }
}
