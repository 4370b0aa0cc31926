import type { Meter, Sample } from "./meter.ts";

export interface Batch {
  readonly samples: Sample[];
  storeErrors: number;
}

/** A primary that has stopped reading must not fill a worker's memory. */
const MAX_SAMPLES = 100_000;
/** The pause between batches, so that a busy worker sends few. */
const PAUSE_MS = 20;

/** A worker's meter: it passes all on to the primary, one batch at a time. */
export class Relay implements Meter {
  private batch: Batch = { samples: [], storeErrors: 0 };
  private busy = false;

  count(sample: Sample): void {
    if (this.batch.samples.length < MAX_SAMPLES) this.batch.samples.push(sample);
    this.send();
  }

  countStoreErrors(errors: number): void {
    this.batch.storeErrors += errors;
    this.send();
  }

  private send(): void {
    const { batch } = this;
    if (this.busy || batch.samples.length + batch.storeErrors === 0) return;
    this.busy = true;
    this.batch = { samples: [], storeErrors: 0 };
    // Sending fails only if the primary is gone, and its counts with it.
    process.send?.(batch, () => setTimeout(this.resume, PAUSE_MS).unref());
  }

  private readonly resume = (): void => {
    this.busy = false;
    this.send();
  };
}

export function deliver({ samples, storeErrors }: Batch, meter: Meter): void {
  for (const sample of samples) meter.count(sample);
  meter.countStoreErrors(storeErrors);
}
