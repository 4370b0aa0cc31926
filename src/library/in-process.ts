import type { Config } from "../config/schema.ts";
import { Budget, type Share } from "../http/body/budget.ts";
import type { Channel, Request } from "../http/channel.ts";
import type { HttpServices } from "../http/exchange.ts";
import { guard } from "../http/guard.ts";
import { until } from "../util/until.ts";

/**
 * The state that a guard's middleware, handlers and functions share: its services, and a count of the work in progress.
 */
export class InProcess {
  readonly config: Config;
  readonly deps: HttpServices;
  draining = false;
  private readonly buffer: Budget;
  private busy = 0;

  constructor(config: Config, deps: HttpServices) {
    this.config = config;
    this.deps = deps;
    this.buffer = new Budget(config.maxBuffered);
  }

  reserve(): Share {
    return this.buffer.reserve();
  }

  /** Runs `work` and counts it as in progress, so that a shutdown waits for it. */
  async track<Value>(work: () => Promise<Value>): Promise<Value> {
    this.busy++;
    try {
      return await work();
    } finally {
      this.busy--;
    }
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

  /** Refuses new writes, and waits up to `drainTimeout` for those in flight. */
  async drain(): Promise<void> {
    this.draining = true;
    await until(() => this.busy === 0, this.config.drainTimeout);
    this.deps.inspector.close();
  }
}
