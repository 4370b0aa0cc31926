import { CONNECTIONS, type Load, newWrites, reads, replays } from "../rig/load.ts";
import type { ServerName } from "./contenders.ts";

export interface Workload {
  readonly title: string;
  readonly load: (url: string) => Load | Promise<Load>;
  readonly connections: number;
  /** In running order, with the peer next to those that are held against it. */
  readonly contenders: readonly ServerName[];
  readonly peer: ServerName;
  readonly targets: readonly { work: string; ours: ServerName; target: number }[];
}

const GUARDS = ["writegate-redis", "node-idempotency", "writegate-embedded", "powertools"] as const;

export const WORKLOADS = {
  writes: {
    title: `New 1 KB writes, ${CONNECTIONS} connections`,
    load: newWrites,
    connections: CONNECTIONS,
    contenders: [...GUARDS, "fastify-undici", "nginx"],
    peer: "node-idempotency",
    targets: [
      { work: "new writes, Redis", ours: "writegate-redis", target: 1.4 },
      { work: "new writes, embedded store", ours: "writegate-embedded", target: 1 },
    ],
  },
  replays: {
    title: `Replays, ${CONNECTIONS} connections`,
    load: replays,
    connections: CONNECTIONS,
    contenders: [...GUARDS, "fastify-alone"],
    peer: "node-idempotency",
    targets: [{ work: "replays, Redis", ours: "writegate-redis", target: 1.7 }],
  },
  reads: {
    title: `Reads passing through, ${CONNECTIONS} connections`,
    load: reads,
    connections: CONNECTIONS,
    contenders: ["writegate-embedded", "http-proxy", "fastify-undici", "nginx"],
    peer: "http-proxy",
    targets: [{ work: "reads passing through", ours: "writegate-embedded", target: 1.5 }],
  },
  latency: {
    title: "New 1 KB writes, one connection",
    load: newWrites,
    connections: 1,
    contenders: ["direct", ...GUARDS],
    peer: "direct",
    targets: [],
  },
} satisfies Record<string, Workload>;
