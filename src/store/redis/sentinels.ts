import { ErrorReply } from "redis";
import type { Node } from "../../config/redis-url.ts";
import type { Ms } from "../../engine/policy.ts";
import { within } from "../batcher.ts";
import { connect, type Dialling, pairs, type Server } from "./link.ts";

// node-redis's own Sentinel client is not used, because it sends a command again after a failover.

type Sentinels = Pick<Dialling, "address" | "certificates">;

export interface NamedMaster {
  readonly node: Node;
  /** A replica is about to take its place, or may have done so already. */
  readonly leaving: boolean;
  readonly epoch: number;
}

export const PROMOTING = "Sentinel is promoting a replica";

const SENTINEL_TIMEOUT: Ms = 700;
/** By then the others have heard of a promotion too, or the leader has failed. */
const LEADER_NEEDED: Ms = 5000;
/** The first comes from the sentinel that leads a failover, two of its ticks before the promotion. The second comes from each, after it. */
const NOTICES = ["+elected-leader", "+switch-master"];

/** Asks all sentinels at once, and believes those with the latest configuration. A `leader` must be among those that answer. */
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

  if (leader && answers[address.nodes.indexOf(leader)].status === "rejected") throw new Error(PROMOTING);
  const masters = answers.flatMap((answer) => (answer.status === "fulfilled" ? [answer.value] : []));
  const [latest] = masters.sort((a, b) => b.epoch - a.epoch || Number(b.leaving) - Number(a.leaving));
  if (latest === undefined) throw (answers[0] as PromiseRejectedResult).reason;
  return latest;
}

async function ask(sentinel: Server, name: string): Promise<NamedMaster> {
  // Until a failover has ended, MASTER gives the old address, even under the new epoch. An ACL may allow only it.
  const [state, current] = await Promise.all([
    sentinel.sendCommand<string[]>(["SENTINEL", "MASTER", name]).then(pairs),
    sentinel.sendCommand<string[] | null>(["SENTINEL", "GET-MASTER-ADDR-BY-NAME", name]).catch(() => null),
  ]);
  const [host, port] = current ?? [state.ip, state.port];
  // In `wait_start` a sentinel only asks for votes, which one that is cut off from the others never gets.
  const leads = ![undefined, "wait_start"].includes(state["failover-state"]);
  return {
    node: { host, port: Number(port) },
    leaving: leads && host === state.ip && port === state.port,
    epoch: Number(state["config-epoch"]),
  };
}

/** Listens to every sentinel, so as to hear of a promotion before it happens. */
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

  /** The sentinel that has just begun a failover. The others still name the old master. */
  leader(): Node | undefined {
    const { elected } = this;
    return elected && performance.now() - elected.at < LEADER_NEEDED ? elected.node : undefined;
  }

  /** Subscribes where there is no subscription, and drops any that has gone silent. */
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

/** A refusal is a sign of life too. */
function ping(sentinel: Server): Promise<unknown> {
  return sentinel.sendCommand(["PING"]).catch((error: Error) => {
    if (!(error instanceof ErrorReply)) throw error;
  });
}
