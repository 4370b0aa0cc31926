import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../../config/schema.ts";
import type { GuardDeps } from "../../guard/context.ts";
import { guard } from "../../guard/guard.ts";
import type { Channel, Request } from "../../message/channel.ts";
import { Budget, type Share } from "../budget.ts";

/** What a function, `fetch` and the middleware share: the guard behind them, and a count of what is under way. */
export class Host {
  readonly config: Config;
  readonly deps: GuardDeps;
  draining = false;
  private readonly buffer: Budget;
  private busy = 0;

  constructor(config: Config, deps: GuardDeps) {
    this.config = config;
    this.deps = deps;
    this.buffer = new Budget(config.maxBuffered);
  }

  reserve(): Share {
    return this.buffer.reserve();
  }

  async guard(request: Request, channel: Channel, deps = this.deps): Promise<void> {
    this.busy++;
    try {
      await guard(deps, request, channel);
    } finally {
      this.busy--;
      channel.memory.close();
    }
  }

  /** Refuses new writes, and gives those in flight `drainTimeout`. */
  async drain(): Promise<void> {
    this.draining = true;
    const end = performance.now() + this.config.drainTimeout;
    while (this.busy > 0 && performance.now() < end) await sleep(5);
  }
}
