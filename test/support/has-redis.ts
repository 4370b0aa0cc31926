import { spawnSync } from "node:child_process";
import { need } from "./need.ts";

const version = /v=(\d+)/.exec(spawnSync("redis-server", ["--version"]).stdout ?? "")?.[1];

export const hasRedis = need(
  Number(version) >= 7,
  "redis-server 7 or later",
  "apt-get install redis-server, or brew install redis",
);
