import { setImmediate as settlePromises } from "node:timers/promises";

/** Virtual time and all chance, from one seed. Nothing else in a simulation may be random. */
export class Scheduler {
  now = 1_000_000;
  events = [];
  trace = undefined;

  constructor(seed) {
    this.state = Math.imul(seed, 0x9e3779b1) ^ 0x5bd1e995 || 1;
    for (let round = 0; round < 8; round++) this.random();
  }

  /** xorshift32. */
  random() {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return (this.state >>> 0) / 2 ** 32;
  }

  chance(probability) {
    return this.random() < probability;
  }

  between(low, high) {
    return low + this.random() * (high - low);
  }

  pick(...choices) {
    return choices[Math.floor(this.random() * choices.length)];
  }

  after(delay, run) {
    const event = { at: this.now + Math.max(delay, 0), run };
    this.events.splice(this.events.findLastIndex(({ at }) => at <= event.at) + 1, 0, event);
    return () => {
      event.run = undefined;
    };
  }

  sleep(delay) {
    return new Promise((resolve) => this.after(delay, resolve));
  }

  note(text) {
    this.trace?.(`${(this.now - 1_000_000).toFixed(1).padStart(10)} ${text}`);
  }

  /** Runs events in order until `story` ends. */
  async run(story) {
    let ended = false;
    const result = story.finally(() => {
      ended = true;
    });
    for (let steps = 0; await settlePromises(true).then(() => !ended); steps++) {
      while (this.events.length > 0 && this.events[0].run === undefined) this.events.shift();
      const event = this.events.shift();
      if (event === undefined || steps > 1_000_000) throw new Error("the simulation does not come to an end");
      this.now = event.at;
      event.run();
    }
    return result;
  }
}
