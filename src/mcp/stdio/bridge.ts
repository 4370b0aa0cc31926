import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Ms } from "../../engine/policy.ts";
import type { Services } from "../../flow/dependencies.ts";
import { linesOf } from "../../util/lines.ts";
import { until } from "../../util/until.ts";
import { Dispatcher } from "../dispatcher.ts";
import type { StdioServices } from "./guard.ts";
import { StdioGuard } from "./guard.ts";
import type { HostFacts } from "./host.ts";
import { keyOfId, writeLine } from "./message.ts";
import type { ServerLink } from "./server.ts";
import type { HostLink } from "./turn.ts";
import { Turn } from "./turn.ts";

/** Connects one host to one server over stdio, where each MCP message is a line of JSON. */
export class Bridge {
  private readonly services: StdioServices;
  private readonly link: HostLink;
  /**
   * The host's messages that are still being handled. A request maps to its JSON-RPC id, so that a cancellation can
   * find it. Any other message maps to undefined.
   */
  private readonly open = new Map<Turn, string | undefined>();
  /** This controller is aborted once the host has closed its end. */
  private readonly host = new AbortController();
  private draining = false;

  /** `output` is the stream on which messages are written to the host. */
  constructor(services: Services, server: ServerLink, output: Writable, host: HostFacts) {
    const gone = this.host.signal;
    this.services = {
      ...services,
      dispatcher: new Dispatcher(services),
      server,
      host,
      session: randomUUID(),
    };
    this.link = {
      gone,
      write: (line, done) => writeLine(output, line, (error) => error || gone.aborted || done()),
    };
    setMaxListeners(0, gone);
  }

  /** Reads and handles the host's messages until the host closes `input`. */
  async read(input: Readable): Promise<void> {
    try {
      for await (const line of linesOf(input)) {
        if (line.length > 1) void this.take(new Turn(line, this.link, this.services.server));
        // Let the event loop run once before the next line is read. That is enough time to forward the current message,
        // unless it has to wait for the store. Without this pause, a later message could reach the server first.
        await nextTurn();
        await this.services.server.drained();
      }
    } finally {
      this.host.abort();
    }
  }

  /** Refuses new calls from now on, and resolves once none is in flight, or after `timeout`. */
  async drain(timeout: Ms): Promise<void> {
    // If the host has closed its pipe, no new calls can arrive, so nothing needs refusing. Calls that it sent before
    // closing the pipe may still run.
    this.draining = !this.host.signal.aborted;
    await until(() => ![...this.open.keys()].some(({ isPending }) => isPending), timeout);
  }

  /** Resolves once every message has been dealt with. Call this when the server has ended. */
  settle(timeout: Ms): Promise<void> {
    return until(() => this.open.size === 0, timeout);
  }

  private async take(turn: Turn): Promise<void> {
    const { services, open } = this;
    const { kind, id, cancels } = turn.envelope;
    const cancelled = cancels === undefined ? [] : [...open].filter(([, key]) => key === keyOfId(cancels));
    const { draining } = this;
    open.set(turn, kind === "request" && id !== undefined ? keyOfId(id) : undefined);
    try {
      for (const [call] of cancelled) call.isUnwanted = true;
      // The cancellation of a guarded call may have to be withheld from the server. So first wait until the call has
      // been sent or has ended, because only then is it known whether the call is guarded.
      await Promise.all(cancelled.map(([call]) => call.dispatched));
      await new StdioGuard(services, turn).run(draining);
      for (const [call] of cancelled) call.close();
    } catch (error) {
      services.log.warn(`internal error, please report it: ${(error as Error).stack}`);
    } finally {
      turn.finish();
      open.delete(turn);
    }
  }
}
