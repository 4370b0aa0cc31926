import { setTimeout as sleep } from "node:timers/promises";
import { ErrorReply } from "redis";
import type { Certificates } from "../../config/pem.ts";
import type { Node, RedisAddress } from "../../config/redis-url.ts";
import type { Ms } from "../../engine/policy.ts";
import { StoreError } from "../../engine/store-error.ts";
import { within } from "../batcher.ts";
import { ServerClock } from "../server-clock.ts";
import { Durability, type DurabilityOptions } from "./durability.ts";
import { type Dialling, dialCluster, dialServer, type Link } from "./link.ts";
import { CLOCK, EXISTS, evaluate } from "./scripts.ts";
import { findMaster, PROMOTING, PromotionWatch } from "./sentinels.ts";
import { withTlsAdvice } from "./tls.ts";

export interface RedisOptions extends DurabilityOptions {
  readonly address: RedisAddress;
  readonly certificates?: Certificates;
  readonly keepsFormat?: boolean;
}

const CHECK_INTERVAL: Ms = 1000;
const DIAL_TIMEOUT: Ms = 2000;
const REDIAL_PAUSE: Ms = 100;
/** How long a replaced link stays open, so that the commands still under way on it can finish. */
const RETIREMENT: Ms = 2000;

/**
 * Matches the error replies after which the gateway reconnects: the server is no longer a usable master, or wants a new
 * login.
 */
const NEEDS_NEW_LINK = /^(READONLY|MASTERDOWN|CLUSTERDOWN|UNBLOCKED|NOAUTH)/;
/**
 * Matches the error replies that may go away by themselves. Any other error reply at start-up means that a setting is
 * wrong, and stops the gateway.
 */
const TRANSIENT =
  /^(LOADING|BUSY|TRYAGAIN|READONLY|MASTERDOWN|CLUSTERDOWN|NOREPLICAS|MISCONF|OOM|ERR max number)/;
const ADVICE: [RegExp, string][] = [
  [
    /^MOVED|CROSSSLOT/,
    "It is a cluster: use redis+cluster://. Behind one address, as in Redis Enterprise, add ?prefix={writegate}: instead",
  ],
  [/compiling script/, "Use Redis 7 or later, or Valkey"],
];

interface Held {
  readonly link: Link;
  readonly ending: AbortController;
}

/** Keeps a working link to Redis. It checks the link every second, and opens a new one at any sign of trouble. */
export class Connection {
  readonly clock = new ServerClock();
  readonly durability: Durability;
  private readonly options: RedisOptions;
  private readonly endings = new Set<AbortController>();
  private readonly promotions: PromotionWatch | undefined;
  private held: Held | undefined;
  private lastError: Error = new Error("not connected");
  private redialling = false;
  private closed = false;

  constructor(options: RedisOptions) {
    this.options = options;
    this.durability = new Durability(options);
    if (options.address.topology !== "sentinel") return;
    this.promotions = new PromotionWatch(options, (oldMaster) => {
      // A failover is replacing `oldMaster`, so the gateway reconnects if it is connected to that server. It also
      // starts over if it is not connected yet, because a connection that is still being opened may lead to
      // `oldMaster`.
      if (this.held === undefined || this.held.link.master === oldMaster) this.leaveMaster();
    });
  }

  /**
   * Throws if Redis rejects the gateway's settings. If Redis is merely down, the gateway starts anyway and keeps
   * trying, so that it can still forward reads.
   */
  async open(): Promise<void> {
    const { address, warn } = this.options;
    await this.promotions?.keepListening();
    try {
      await this.replaceLink();
    } catch (error) {
      const { message } = error as Error;
      if (error instanceof ErrorReply && !TRANSIENT.test(message)) {
        this.close();
        const advice = ADVICE.find(([sign]) => sign.test(message))?.[1] ?? "See docs/redis.md";
        throw new StoreError(
          `cannot use the store ${address.shown}: ${message.replace(/\.$/, "")}. ${advice}`,
        );
      }
      warn(`Redis cannot be used yet, and the gateway goes on trying: ${this.describe(error as Error)}`);
      void this.redial();
    }
    const fault = await this.inspect();
    if (fault) {
      this.close();
      throw new StoreError(`cannot use the store ${address.shown}: ${fault}`);
    }
    void this.watch();
  }

  /** Runs `work` on the link, and gives up at the deadline. */
  run<T>(deadline: Ms, work: (link: Link) => Promise<T>): Promise<T> {
    const { held } = this;
    if (held === undefined) return Promise.reject(new StoreError(this.describe(this.lastError)));
    return within(deadline - this.clock.now(), work(held.link)).catch((error: Error) => {
      if (held.ending.signal.aborted) throw new StoreError(this.describe(this.lastError), { cause: error });
      const linkIsWell =
        error instanceof StoreError || (error instanceof ErrorReply && !NEEDS_NEW_LINK.test(error.message));
      if (!linkIsWell && held === this.held) void this.redial();
      throw new StoreError(this.describe(error), { cause: error });
    });
  }

  close(): void {
    this.closed = true;
    this.promotions?.close();
    this.endLinks("the store is closed");
  }

  private endLinks(reason: string): void {
    this.held = undefined;
    this.lastError = new Error(reason);
    for (const ending of this.endings) ending.abort();
  }

  /**
   * Closes all connections to Redis and reconnects, without waiting for pending commands. This is urgent during a
   * failover: the old master goes on accepting claims for some seconds, and loses them when it becomes a replica.
   */
  private leaveMaster(): void {
    if (this.closed) return;
    this.endLinks(PROMOTING);
    void this.redial();
  }

  private async redial(): Promise<void> {
    if (this.redialling) return;
    this.redialling = true;
    for (
      let done = false;
      !(done && this.held) && !this.closed;
      await sleep(REDIAL_PAUSE, undefined, { ref: false })
    ) {
      done = await this.replaceLink().then(
        () => true,
        () => false,
      );
    }
    this.redialling = false;
  }

  private async replaceLink(): Promise<void> {
    const { address, certificates } = this.options;
    const ending = new AbortController();
    this.endings.add(ending);
    ending.signal.addEventListener("abort", () => this.endings.delete(ending));
    const onError = (): void => {
      if (this.held?.ending === ending) void this.redial();
    };
    const ready = async (): Promise<Link> => {
      const link = await dial(
        { address, certificates, signal: ending.signal, onError },
        this.promotions?.leader(),
      );
      await this.readClock(link);
      // Fail now if Redis's ACL forbids sorted-set commands. Without those commands, every claim would fail halfway
      // through.
      await link.send(`${address.prefix}b`, ["ZCARD", `${address.prefix}b`]);
      // The URL may describe a single server that is really a node of a cluster. This script detects that: its two keys
      // are in different hash slots, so a cluster rejects it.
      if (address.topology !== "cluster")
        await evaluate(link, EXISTS, [`${address.prefix}a`, `${address.prefix}b`]);
      return link;
    };
    try {
      const link = await within(DIAL_TIMEOUT, ready());
      ending.signal.throwIfAborted();
      const old = this.held;
      this.held = { link, ending };
      if (old) setTimeout(() => old.ending.abort(), RETIREMENT).unref();
    } catch (error) {
      ending.abort();
      if (!this.closed) this.lastError = error as Error;
      throw error;
    }
  }

  /**
   * Checks whether any Redis master could lose a claim, and returns the first reason that it finds. If a master does
   * not answer, its check is put off until just before the first claim is sent to it.
   */
  private async inspect(): Promise<string | undefined> {
    const all = this.held?.link
      .masters()
      .then((masters) => Promise.all(masters.map((master) => this.durability.inspect(master))));
    const terms = all && (await within(DIAL_TIMEOUT, all).catch(() => undefined));
    return terms?.find(({ fault }) => fault)?.fault;
  }

  private readClock(link: Link): Promise<void> {
    const key = `${this.options.address.prefix}clock`;
    return this.clock.correct(async () => (await evaluate<number>(link, CLOCK, [key])) / 1000);
  }

  private async watch(): Promise<void> {
    while (!this.closed) {
      // The error can be ignored, because `run` has already started to reconnect.
      await this.run(this.clock.now() + CHECK_INTERVAL, (link) => this.readClock(link)).catch(
        () => undefined,
      );
      void this.inspect();
      if (this.promotions) await Promise.all([this.promotions.keepListening(), this.followSentinels()]);
      await sleep(CHECK_INTERVAL, undefined, { ref: false });
    }
  }

  /** Asks the sentinels who the master is, in case their notice of a failover was missed. */
  private async followSentinels(): Promise<void> {
    const { held } = this;
    const named = await findMaster(this.options, this.promotions?.leader()).catch(() => undefined);
    if (named === undefined || held === undefined || held !== this.held) return;
    if (named.leaving || `${named.node.host}:${named.node.port}` !== held.link.master) this.leaveMaster();
  }

  /**
   * Returns an error's message, or its code if the message is empty. For example, Node's error has an empty message
   * when a host name has several addresses and all of them refuse the connection.
   */
  private describe(error: NodeJS.ErrnoException): string {
    const { address, certificates } = this.options;
    const message = error.message || (error.code ?? error.name);
    return address.tls ? withTlsAdvice(message, certificates) : message;
  }
}

async function dial(dialling: Dialling, leader: Node | undefined): Promise<Link> {
  const { topology, nodes } = dialling.address;
  if (topology === "cluster") return dialCluster(dialling);
  if (topology === "single") return dialServer(dialling, nodes[0]);
  const { node, leaving } = await findMaster(dialling, leader);
  if (leaving) throw new Error(PROMOTING);
  return dialServer(dialling, node);
}
