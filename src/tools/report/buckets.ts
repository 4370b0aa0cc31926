import type { LoggedRequest } from "./request.ts";

/**
 * Requests that may belong to one write are collected in a "bucket". A bucket stays open until this many further
 * requests have been read from the journal. The limit bounds the report's memory. The price is that attempts which are
 * further apart in the journal are not compared with each other.
 */
export const REACH = 50_000;

interface Bucket {
  readonly keys: string[];
  readonly requests: LoggedRequest[];
}

/**
 * Collects requests that share a key, such as a request id or a content key, into buckets. A retry's journal line may
 * come before that of its first attempt, because lines are written when requests end. So a bucket is passed to
 * `onClose` only after `REACH` more requests have been read, or at the end of the journal.
 */
export class Buckets {
  private readonly byKey = new Map<string, Bucket>();
  /**
   * Closes each bucket `REACH` requests after it was opened. This is a ring buffer in which each request takes the next
   * slot. If the request opens a bucket, the bucket is kept in that slot. When the slot comes round again, the bucket
   * is passed to `onClose`.
   */
  private readonly opened = new Array<Bucket | undefined>(REACH);
  private readonly onClose: (requests: LoggedRequest[]) => void;
  private next = 0;

  constructor(onClose: (requests: LoggedRequest[]) => void) {
    this.onClose = onClose;
  }

  /**
   * Adds the request to an open bucket that has one of its keys, trying the keys in order. If there is none, it opens a
   * new bucket.
   */
  add(request: LoggedRequest, keys: readonly string[]): void {
    const { byKey } = this;
    const slot = this.freeSlot();
    let bucket = keys.map((key) => byKey.get(key)).find(Boolean);
    if (bucket) bucket.requests.push(request);
    else {
      bucket = { keys: [], requests: [request] };
      this.opened[slot] = bucket;
    }
    for (const key of keys) {
      if (byKey.has(key)) continue;
      byKey.set(key, bucket);
      bucket.keys.push(key);
    }
  }

  closeAll(): void {
    for (let left = REACH; left > 0; left--) this.freeSlot();
  }

  private freeSlot(): number {
    const slot = this.next++ % REACH;
    const oldest = this.opened[slot];
    if (oldest) {
      this.opened[slot] = undefined;
      for (const key of oldest.keys) this.byKey.delete(key);
      this.onClose(oldest.requests);
    }
    return slot;
  }
}
