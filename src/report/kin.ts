import type { Attempt } from "./attempt.ts";

/** Two attempts are sure to be brought together if they lie within this many of each other. */
export const REACH = 100_000;
/** Attempts are let go a tenth at a time, so that little more than REACH is ever held. */
const GENERATIONS = 10;

class Generation {
  readonly byKey = new Map<string, Attempt[]>();
  readonly families: Attempt[][] = [];
  attempts = 0;
}

/**
 * Brings together the attempts that share a request id, or a caller and a content key. A line is written
 * when its request ends, so a duplicate may come before its first: nothing is judged until all are in.
 */
export class Kin {
  /** The latest first. */
  private readonly generations = [new Generation()];
  private readonly judge: (family: Attempt[]) => void;

  constructor(judge: (family: Attempt[]) => void) {
    this.judge = judge;
  }

  add(attempt: Attempt, content: string): void {
    const { generations } = this;
    const { write } = attempt;
    const home =
      generations.find(({ byKey }) => byKey.has(write)) ??
      generations.find(({ byKey }) => byKey.has(content)) ??
      generations[0];
    let family = home.byKey.get(write) ?? home.byKey.get(content);
    if (family) family.push(attempt);
    else {
      family = [attempt];
      home.families.push(family);
    }
    home.byKey.set(write, family).set(content, family);

    if (++generations[0].attempts === REACH / GENERATIONS) {
      generations.unshift(new Generation());
      this.release(GENERATIONS + 1);
    }
  }

  /** Judges all but the latest `kept` generations. */
  release(kept = 0): void {
    for (const { families } of this.generations.splice(kept).reverse()) families.forEach(this.judge);
  }
}
