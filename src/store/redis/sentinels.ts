import { ErrorReply } from "redis";
import type { Node } from "../../config/redis-url.ts";
import type { Ms } from "../../engine/policy.ts";
import { within } from "../batcher.ts";
import { connect, type Dialling, pairs, type Server } from "./link.ts";

// node-redis's own Sentinel client is not used. It resends a command after a failover, and the command could then run
// twice.

type Sentinels = Pick<Dialling, "address" | "certificates">;

export interface NamedMaster {
  readonly node: Node;
  /** True during a failover: a replica is about to replace this master, or has just replaced it. */
  readonly leaving: boolean;
  readonly epoch: number;
}

export const PROMOTING = "Sentinel is promoting a replica";

const SENTINEL_TIMEOUT: Ms = 700;
/**
 * For this long after a failover begins, only the sentinel that leads it is sure to know of it. After that, either all
 * sentinels know, or the failover has failed.
 */
const LEADER_NEEDED: Ms = 5000;
/**
 * The pub/sub channels on which sentinels announce a failover. The sentinel that leads it publishes `+elected-leader`
 * shortly before it promotes a replica (two ticks of its timer). Every sentinel publishes `+switch-master` afterwards.
 */
const NOTICES = ["+elected-leader", "+switch-master"];

/**
 * Asks all sentinels for the master, and returns the answer with the highest config epoch, which is the newest.
 * `leader` is the sentinel that has just begun a failover, if any.
 */
export async function findMaster({ address, certificates }: Sentinels, leader?: Node): Promise<NamedMaster> {
  const asking = new AbortController();
  const timeout = setTimeout(() => asking.abort(), SENTINEL_TIMEOUT);
  const dialling = { address, certificates, signal: asking.signal, onError: () => undefined };
  const answers = await Promise.allSettled(
    address.nodes.map(async (node) =>
      ask(await connect(dialling, node, address.sentinelLogin), address.masterName),
    ),
  );
  clearTimeout(timeout);
  asking.abort();

  // The sentinel that leads a failover is the first to know the new master. Without its answer the lookup fails,
  // because the other sentinels may still name the old master.
  if (leader && answers[address.nodes.indexOf(leader)].status === "rejected") throw new Error(PROMOTING);
  const masters = answers.flatMap((answer) => (answer.status === "fulfilled" ? [answer.value] : []));
  const [latest] = masters.sort((a, b) => b.epoch - a.epoch || Number(b.leaving) - Number(a.leaving));
  if (latest === undefined) throw (answers[0] as PromiseRejectedResult).reason;
  return latest;
}

async function ask(sentinel: Server, name: string): Promise<NamedMaster> {
  // Both commands give the master's address, but SENTINEL MASTER gives the old master's until a failover has ended. So
  // the address is taken from GET-MASTER-ADDR-BY-NAME, unless that command fails, as it does if an ACL forbids it.
  const [state, current] = await Promise.all([
    sentinel.sendCommand<string[]>(["SENTINEL", "MASTER", name]).then(pairs),
    sentinel.sendCommand<string[] | null>(["SENTINEL", "GET-MASTER-ADDR-BY-NAME", name]).catch(() => null),
  ]);
  const [host, port] = current ?? [state.ip, state.port];
  // In the state `wait_start`, a sentinel has only proposed a failover, and is waiting for votes. The gateway ignores
  // this state, because a sentinel that is cut off from the network proposes a failover even when the master is
  // healthy.
  const leads = ![undefined, "wait_start"].includes(state["failover-state"]);
  return {
    node: { host, port: Number(port) },
    leaving: leads && host === state.ip && port === state.port,
    epoch: Number(state["config-epoch"]),
  };
}

/** Subscribes to every sentinel, so that the gateway learns of a failover before the replica is promoted. */
export class PromotionWatch {
  private readonly options: Sentinels & { warn(message: string): void };
  private readonly onNotice: (oldMaster: string) => void;
  private readonly subscriptions = new Map<Node, { ending: AbortController; sentinel: Promise<Server> }>();
  private elected: { node: Node; at: Ms } | undefined;
  private closed = false;

  /** `onNotice` gets the HOST:PORT of the master that is being replaced. */
  constructor(options: PromotionWatch["options"], onNotice: (oldMaster: string) => void) {
    this.options = options;
    this.onNotice = onNotice;
  }

  /** Returns the sentinel that has just begun a failover, if any. The other sentinels may still name the old master. */
  leader(): Node | undefined {
    const { elected } = this;
    return elected && performance.now() - elected.at < LEADER_NEEDED ? elected.node : undefined;
  }

  /**
   * Subscribes to each sentinel that has no subscription yet, and drops any subscription that does not answer a PING.
   */
  async keepListening(): Promise<void> {
    if (!this.closed) await Promise.all(this.options.address.nodes.map((node) => this.listenTo(node)));
  }

  close(): void {
    this.closed = true;
    for (const { ending } of this.subscriptions.values()) ending.abort();
  }

  private async listenTo(node: Node): Promise<void> {
    const known = this.subscriptions.get(node);
    const ending = known?.ending ?? new AbortController();
    const sentinel = known?.sentinel ?? this.subscribe(node, ending.signal);
    this.subscriptions.set(node, { ending, sentinel });
    try {
      await within(SENTINEL_TIMEOUT, sentinel.then(ping));
    } catch {
      ending.abort();
      this.subscriptions.delete(node);
    }
  }

  private async subscribe(node: Node, signal: AbortSignal): Promise<Server> {
    const { address, certificates, warn } = this.options;
    const dialling = { address, certificates, signal, onError: () => undefined };
    const sentinel = await connect(dialling, node, address.sentinelLogin);
    const onMessage = (message: string, channel: string): void => {
      const begins = channel === "+elected-leader";
      const [name, host, port] = message.split(" ").slice(begins ? 1 : 0);
      if (name !== address.masterName) return;
      if (begins) this.elected = { node, at: performance.now() };
      this.onNotice(`${host}:${port}`);
    };
    await sentinel.subscribe(NOTICES, onMessage).catch((error: Error) => {
      if (error instanceof ErrorReply)
        warn(
          "a sentinel refuses SUBSCRIBE, so a planned failover is noticed up to a second late. See docs/redis.md",
        );
      throw error;
    });
    return sentinel;
  }
}

/** Resolves if the sentinel answers at all, because an error reply also shows that the connection works. */
function ping(sentinel: Server): Promise<unknown> {
  return sentinel.sendCommand(["PING"]).catch((error: Error) => {
    if (!(error instanceof ErrorReply)) throw error;
  });
}
