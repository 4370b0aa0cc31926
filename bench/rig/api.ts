import { setTimeout as sleep } from "node:timers/promises";
import { request } from "undici";

const QUIET_MS = 40;

/** The API behind every contender. Its own count shows what really got through. */
export class Api {
  readonly url: string;
  private looks = 0;

  constructor(url: string) {
    this.url = url;
  }

  /** How many requests it has had, once those that a load left in flight have arrived. */
  async requests(): Promise<number> {
    for (let last = await this.look(); ; ) {
      await sleep(QUIET_MS);
      const count = await this.look();
      if (count === last) return count;
      last = count;
    }
  }

  private async look(): Promise<number> {
    const status = await (await request(`${this.url}/status`)).body.text();
    const [, , requests] = status.split("\n")[2].trim().split(" ");
    // nginx counts these looks too.
    return Number(requests) - ++this.looks;
  }
}
