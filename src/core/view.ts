import type { Entry } from "./entry.ts";
import type { Ms } from "./policy.ts";
import type { AliasRecord, IndexRecord, WriteRecord } from "./records.ts";

/** A write as it was read from the store. */
export interface Found {
  readonly key: string;
  readonly entry: Entry;
  readonly record: WriteRecord;
}

/**
 * What has been read of the store. A key that has not been read looks absent, and is noted. So the
 * rules stay plain functions: the gate runs them, reads what they asked for, and runs them again.
 */
export class View {
  now: Ms;
  sawEntries = false;
  private readonly entries = new Map<string, Entry | undefined>();
  private readonly parsed = new Map<string, unknown>();
  private readonly unread = new Set<string>();

  constructor(now: Ms) {
    this.now = now;
  }

  entry(key: string): Entry | undefined {
    if (!this.entries.has(key)) this.unread.add(key);
    return this.entries.get(key);
  }

  /** The write under this key, or the one that it stands for. */
  write(key: string): Found | undefined {
    const entry = this.entry(key);
    if (entry === undefined) return undefined;
    const record = this.parse(key, entry) as WriteRecord | AliasRecord;
    if (record.state !== "alias") return { key, entry, record };
    // The write may have been refused since, and its request id used for something else.
    const first = this.directWrite(record.of);
    return first?.record.contentKey === record.contentKey ? first : undefined;
  }

  /** The keys in a content or path record, oldest first. */
  keysIn(index: string): readonly string[] {
    const entry = this.entry(index);
    return entry === undefined ? [] : (this.parse(index, entry) as IndexRecord).writes;
  }

  /** Those of its writes that are still there. */
  indexed(index: string | undefined): Found[] {
    const keys = index === undefined ? [] : this.keysIn(index);
    return keys.map((key) => this.directWrite(key)).filter((found) => found !== undefined);
  }

  /** Whether these keys, and all that were asked for before, have been read. */
  knows(keys: readonly (string | undefined)[]): boolean {
    for (const key of keys) if (key !== undefined) this.entry(key);
    return this.unread.size === 0;
  }

  /** The keys that were asked for and not yet read. */
  takeUnread(): string[] {
    const keys = [...this.unread];
    this.unread.clear();
    return keys;
  }

  add(keys: readonly string[], entries: readonly (Entry | undefined)[], now: Ms): void {
    for (const [index, key] of keys.entries()) this.entries.set(key, entries[index]);
    this.sawEntries ||= entries.some((entry) => entry !== undefined);
    this.now = now;
  }

  /** The write under this very key. */
  directWrite(key: string): Found | undefined {
    const entry = this.entry(key);
    if (entry === undefined) return undefined;
    const record = this.parse(key, entry) as WriteRecord | AliasRecord;
    return record.state === "alias" ? undefined : { key, entry, record };
  }

  private parse(key: string, entry: Entry): unknown {
    if (!this.parsed.has(key)) this.parsed.set(key, JSON.parse(entry.value));
    return this.parsed.get(key);
  }
}
