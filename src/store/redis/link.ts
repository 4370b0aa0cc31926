import { createCluster, ErrorReply, RESP_TYPES, type RedisArgument, RedisClient } from "redis";
import type { Certificates } from "../../config/pem.ts";
import type { Login, Node, RedisAddress } from "../../config/redis-url.ts";
import { tlsOptions } from "./tls.ts";

export interface Server {
  sendCommand<T>(args: RedisArgument[], options?: typeof AS_BYTES): Promise<T>;
}

export interface Subscriber {
  subscribe(channels: string[], listener: (message: string, channel: string) => void): Promise<void>;
}

/**
 * A set of connections to Redis. They never reconnect, resend a command, or queue commands while offline. After its
 * first failure, the whole link is replaced.
 */
export interface Link {
  /** Sends a command to the master that holds `key`. Strings in the reply arrive as Buffers. */
  send<T>(key: string, args: RedisArgument[]): Promise<T>;
  masterOf(key: string): Promise<Server>;
  /** Returns the masters that can be reached. */
  masters(): Promise<Server[]>;
  /** The master's HOST:PORT. A link to a cluster has none. */
  readonly master?: string;
}

export interface Dialling {
  readonly address: RedisAddress;
  readonly certificates?: Certificates;
  /** Aborting this signal closes every connection of the link, including those that are still being opened. */
  readonly signal: AbortSignal;
  readonly onError: (error: Error) => void;
}

/**
 * Replaces node-redis's `createClient`, which builds a new class for each new address and blocks the process for tens
 * of milliseconds to do so. The gateway connects to every sentinel each second, so it builds the class once, here.
 */
const createClient = RedisClient.factory({ RESP: 2 });

const AS_BYTES = { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } };
/** Limits the commands that can pile up on a connection that has stopped answering. */
const MAX_QUEUED_COMMANDS = 100_000;

/** Opens a link to a single server, or to the master that the sentinels have named. */
export async function dialServer(dialling: Dialling, node: Node): Promise<Link> {
  const { address } = dialling;
  const server = await connect(dialling, node, { ...address.login, database: address.database });
  return {
    send: (_key, args) => server.sendCommand(args, AS_BYTES),
    masterOf: async () => server,
    masters: async () => [server],
    master: `${node.host}:${node.port}`,
  };
}

export async function connect(
  dialling: Dialling,
  node: Node,
  login: Login & { database?: number },
): Promise<Server & Subscriber> {
  const options = clientOptions();
  const socket = { ...options.socket, ...socketFor(dialling, node) };
  const client = createClient({ ...options, ...login, socket });
  // Without a listener, an error would end the process.
  client.on("error", dialling.onError);
  await opened(client, dialling.signal);
  // The socket need not keep the process alive, because each pending command has a timer that does.
  client.unref();
  return client;
}

export async function dialCluster(dialling: Dialling): Promise<Link> {
  const { address, onError, signal } = dialling;
  const cluster = createCluster({
    RESP: 2,
    rootNodes: address.nodes.map((node) => ({ socket: socketFor(dialling, node) })),
    defaults: { ...clientOptions(), ...address.login },
    // This mapping is the only way to give each node that the cluster announces its own TLS options.
    nodeAddressMap: (hostAndPort) => {
      const colon = hostAndPort.lastIndexOf(":");
      return socketFor(dialling, {
        host: hostAndPort.slice(0, colon),
        port: Number(hostAndPort.slice(colon + 1)),
      });
    },
    // Nodes are connected on first use, so that one shard that is down does not keep the gateway from the others.
    minimizeConnections: true,
  });
  let cause: Error | undefined;
  cluster.on("node-ready", () =>
    setImmediate(() => {
      for (const { client } of [...cluster.masters, ...cluster.replicas]) client?.unref();
    }),
  );
  cluster.on("node-error", onError).on("error", (error: Error) => {
    cause = error;
  });
  // When `connect` fails, it says only that no node was available, even if the password was wrong. The real reason
  // comes in an `error` event, so that error is reported if there was one.
  await opened(cluster, signal).catch((error: Error) => Promise.reject(cause ?? error));
  return {
    send: (key, args) => cluster.sendCommand(key, false, args, AS_BYTES),
    masterOf: (key) => cluster.getNodeClientForKey(key),
    masters: async () => {
      const dialled = await Promise.allSettled(cluster.masters.map((master) => cluster.nodeClient(master)));
      return dialled.flatMap((each) => (each.status === "fulfilled" ? each.value : []));
    },
  };
}

function socketFor({ address, certificates }: Dialling, node: Node): Node {
  return address.tls ? { ...node, ...tlsOptions(address, node.host, certificates) } : node;
}

function clientOptions() {
  return {
    RESP: 2 as const,
    // Reconnecting is off, because Redis's WAIT confirms only the commands that were sent on its own connection. After
    // a reconnect, WAIT could succeed without confirming a claim from the old connection.
    socket: { reconnectStrategy: false as const, connectTimeout: 1000 },
    // Commands are not queued while offline, because a claim that was reported as failed must never reach Redis later.
    disableOfflineQueue: true,
    disableClientInfo: true,
    commandsQueueMaxLength: MAX_QUEUED_COMMANDS,
    // node-redis's own timeout is turned off, because it covers only the time until a command is written to the socket,
    // and not the wait for the reply. The store enforces its deadlines itself.
    commandOptions: { timeout: 0 },
  };
}

/** Connects the client, and destroys it when `signal` aborts, even while it is still connecting. */
function opened(
  client: { connect(): Promise<unknown>; destroy(): void; isOpen: boolean },
  signal: AbortSignal,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => {
      reject(new Error("Redis did not answer"));
      if (client.isOpen) client.destroy();
    });
    client.connect().then(resolve, reject);
  });
}

/** Ignores an error reply from Redis, such as a missing permission. Any other failure is thrown again. */
export function unlessForbidden(error: unknown): undefined {
  if (!(error instanceof ErrorReply)) throw error;
}

export function pairs(flat: readonly string[]): Record<string, string> {
  return Object.fromEntries(flat.flatMap((name, at) => (at % 2 === 0 ? [[name, flat[at + 1]]] : [])));
}
