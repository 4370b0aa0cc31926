import type { OpenBreakers } from "../http/breaker.ts";
import type { Meter, Sample } from "./meter.ts";

export interface MeterBatch {
  readonly samples: Sample[];
  storeErrors: number;
  /** The state of the worker's breakers. It is set only if one has opened or closed since the last batch. */
  breakers?: OpenBreakers;
}

/**
 * A batch holds at most this many samples, and further samples are dropped. Without a limit, samples would fill a
 * worker's memory if the primary process stopped reading them.
 */
const MAX_SAMPLES = 100_000;
/** The pause between batches. It keeps a busy worker from sending the primary process many small messages. */
const PAUSE_MS = 20;

/** A worker's meter. It sends every count to the primary process, one batch at a time. */
export class Relay implements Meter {
  private batch: MeterBatch = { samples: [], storeErrors: 0 };
  private busy = false;

  count(sample: Sample): void {
    if (this.batch.samples.length < MAX_SAMPLES) this.batch.samples.push(sample);
    this.send();
  }

  countStoreErrors(errors: number): void {
    this.batch.storeErrors += errors;
    this.send();
  }

  showBreakers(open: OpenBreakers): void {
    this.batch.breakers = open;
    this.send();
  }

  private send(): void {
    const { batch } = this;
    if (this.busy || (batch.samples.length + batch.storeErrors === 0 && !batch.breakers)) return;
    this.busy = true;
    this.batch = { samples: [], storeErrors: 0 };
    // An error from `send` is ignored. It means that the primary process has ended, so nothing is left to add the
    // counts to.
    process.send?.(batch, () => setTimeout(this.resume, PAUSE_MS).unref());
  }

  private readonly resume = (): void => {
    this.busy = false;
    this.send();
  };
}

/**
 * Runs in the primary process. Each worker sends its metrics there in batches, and this class adds them to the primary
 * process's meter.
 */
export class Collector {
  private readonly meter: Meter;
  private readonly breakers = new Map<number, OpenBreakers>();

  constructor(meter: Meter) {
    this.meter = meter;
  }

  add(worker: number, { samples, storeErrors, breakers }: MeterBatch): void {
    for (const sample of samples) this.meter.count(sample);
    this.meter.countStoreErrors(storeErrors);
    if (breakers === undefined) return;
    this.breakers.set(worker, breakers);
    this.showBreakers();
  }

  /** Forgets the breakers of a worker that has ended. */
  remove(worker: number): void {
    this.breakers.delete(worker);
    this.showBreakers();
  }

  private showBreakers(): void {
    const inAny: OpenBreakers = {};
    for (const [upstream, isOpen] of [...this.breakers.values()].flatMap(Object.entries))
      inAny[upstream] ||= isOpen;
    this.meter.showBreakers(inAny);
  }
}
