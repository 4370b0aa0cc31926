import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Ms } from "../../core/policy.ts";
import type { GuardDeps } from "../../guard/context.ts";
import { guard } from "../../guard/guard.ts";
import { HeaderList } from "../../message/header-list.ts";
import { StdioChannel, type ToHost } from "./channel.ts";
import { linesOf } from "./lines.ts";
import { type Envelope, envelopeOf, keyOfId, writeLine } from "./message.ts";
import type { ServerLink } from "./server.ts";

/** Stands between one host and one server, which both speak MCP in lines. */
export class Bridge {
  private readonly deps: GuardDeps;
  private readonly server: ServerLink;
  private readonly output: Writable;
  private readonly headers: readonly string[];
  private readonly session = randomUUID();
  /** Each message that the guard still has, with the id by which it can be cancelled. */
  private readonly open = new Map<StdioChannel, string | undefined>();
  /** Aborted once the host has closed its end. */
  private readonly host = new AbortController();
  private draining = false;

  /** `output` goes to the host. `caller` has the names and values of headers that say who is asking. */
  constructor(deps: GuardDeps, server: ServerLink, output: Writable, caller: readonly string[]) {
    this.deps = deps;
    this.server = server;
    this.output = output;
    this.headers = ["Content-Type", "application/json", ...caller];
    setMaxListeners(0, this.host.signal);
  }

  /** Takes the host's messages, until it closes its end. */
  async read(input: Readable): Promise<void> {
    try {
      for await (const line of linesOf(input)) {
        if (line.length > 1) void this.take(line, envelopeOf(line));
        // Messages that need not be stored reach the server in their order.
        await nextTurn();
        await this.server.drained();
      }
    } finally {
      this.host.abort();
    }
  }

  /** Refuses new calls from now on, and resolves once none is in flight, or after `timeout`. */
  async drain(timeout: Ms): Promise<void> {
    // The last calls of a host that has closed its end were made before, and may still be on their way in.
    this.draining = !this.host.signal.aborted;
    await this.until(({ isPending }) => !isPending, timeout);
  }

  /** For when the server has ended: resolves once the guard has finished with every message. */
  settle(timeout: Ms): Promise<void> {
    return this.until(() => false, timeout);
  }

  private async until(isDone: (channel: StdioChannel) => boolean, timeout: Ms): Promise<void> {
    const end = performance.now() + timeout;
    while (![...this.open.keys()].every(isDone) && performance.now() < end) await sleep(5);
  }

  private async take(line: Buffer, envelope: Envelope): Promise<void> {
    const { deps, open, session } = this;
    const { kind, id, cancels } = envelope;
    const route = deps.routes.unmatched("POST");
    const channel = new StdioChannel(
      line,
      envelope,
      route,
      this.server,
      this.toHost,
      this.draining,
      this.host.signal,
    );
    const cancelled = cancels === undefined ? [] : [...open].filter(([, key]) => key === keyOfId(cancels));
    open.set(channel, kind === "request" && id !== undefined ? keyOfId(id) : undefined);
    try {
      // Only once a call has been judged can the guard tell whether its cancellation may reach the server.
      for (const [call] of cancelled) call.isUnwanted = true;
      await Promise.all(cancelled.map(([call]) => call.dispatched));
      const headers = new HeaderList(this.headers);
      const peer = `stdio:${process.ppid}`;
      await guard(
        deps,
        {
          startedAt: performance.now(),
          method: "POST",
          target: "/",
          headers,
          route,
          addresses: [],
          peer,
          session,
          server: this.server.name,
        },
        channel,
      );
      for (const [call] of cancelled) call.reply.cut();
    } catch (error) {
      deps.log.warn(`internal error, please report it: ${(error as Error).stack}`);
    } finally {
      channel.finish();
      open.delete(channel);
    }
  }

  private readonly toHost: ToHost = (line, done) => {
    writeLine(this.output, line, (error) => {
      if (!error && !this.host.signal.aborted) done();
    });
  };
}
