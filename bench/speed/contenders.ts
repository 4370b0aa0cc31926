import { PostgresFarm } from "../../test/support/postgres-farm.ts";
import type { Api } from "../rig/api.ts";
import { proxyConfig } from "../rig/nginx.ts";
import type { Listening, Rig } from "../rig/rig.ts";

/** The gateway on Redis, each without one more of its stages. */
export const STAGES = ["without-lists", "without-redis", "without-engine", "without-journal"] as const;

export const SERVER_NAMES = [
  ...STAGES,
  "writegate-redis",
  "writegate-transparent",
  "writegate-fastify",
  "node-idempotency-hooks",
  "writegate-embedded",
  "writegate-postgres",
  "node-idempotency",
  "powertools",
  "fastify-undici",
  "fastify-alone",
  "http-proxy",
  "nginx",
  "direct",
] as const;
export type ServerName = (typeof SERVER_NAMES)[number];

export const postgresFarm = new PostgresFarm();

/** Without a `server`, its CPU time is not measured. */
export type Contender = Pick<Listening, "url"> & Partial<Listening>;

export async function startContender(
  name: ServerName,
  rig: Rig,
  api: Api,
  redis: string,
): Promise<Contender> {
  switch (name) {
    case "writegate-redis":
      return rig.gateway(name, { upstream: api.url, store: redis });
    case "writegate-transparent":
      return rig.gateway(name, {
        upstream: api.url,
        store: `${redis}?prefix=writeopen:`,
        preset: "transparent",
      });
    case "writegate-embedded":
      return rig.gateway(name, { upstream: api.url });
    case "writegate-postgres":
      return rig.gateway(name, { upstream: api.url, store: (await postgresFarm.server()).url });
    case "nginx":
      return { url: await rig.nginx((port) => proxyConfig(port, api.url)) };
    case "direct":
      return { url: api.url };
    default:
      return rig.peer(STAGES.some((stage) => stage === name) ? "stages" : name, api.url, redis, name);
  }
}
