import { decodeUrlPart } from "./values.ts";

export interface Node {
  readonly host: string;
  readonly port: number;
}

export interface Login {
  readonly username: string | undefined;
  readonly password: string | undefined;
}

/** A parsed Redis URL. `docs/redis.md` describes its forms. */
export interface RedisAddress {
  readonly topology: "single" | "sentinel" | "cluster";
  readonly tls: boolean;
  /** The server, the sentinels, or some nodes of the cluster. */
  readonly nodes: readonly Node[];
  readonly masterName: string;
  readonly database: number;
  readonly login: Login;
  readonly sentinelLogin: Login;
  readonly prefix: string;
  /**
   * How many replicas must confirm a claim before its write is sent to the API. By default, all that are online must.
   */
  readonly replicas: number | undefined;
  /** The URL without its credentials. */
  readonly shown: string;
}

// The URL is parsed with a pattern, because `new URL` does not accept a list of hosts.
const FORM =
  /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(?:([^/?#]*)@)?([^/?#@]+)((?:\/[^?#@]*)?)(?:\?([^#]*))?$/i;
const NODE = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;
const PARAMETERS = ["prefix", "replicas", "sentinelUsername", "sentinelPassword"];

/** Parses a Redis URL. Its errors say how to fix the URL, but never quote it, because it may hold a password. */
export function parseRedisUrl(url: string): RedisAddress {
  const match = FORM.exec(url);
  if (!match) {
    throw new Error(
      "use a file, or a postgres://, redis://, rediss://, redis+sentinel:// or redis+cluster:// URL. Percent-encode / ? # in a password",
    );
  }
  const [, secure, kind = "single", userinfo = "", hosts, path, query] = match;
  const topology = kind.toLowerCase() as RedisAddress["topology"];
  const nodes = hosts
    .split(",")
    .map((node) => parseNode(node.trim(), topology === "sentinel" ? 26379 : 6379));
  if (topology === "single" && nodes.length > 1)
    throw new Error("name one host, or use redis+sentinel:// or redis+cluster://");

  const steps = path.split("/").filter(Boolean).map(decodeUrlPart);
  const masterName = topology === "sentinel" ? steps.shift() : "";
  if (masterName === undefined)
    throw new Error("name the master, as in redis+sentinel://host1,host2/mymaster");
  const database = wholeNumber(steps.join("/") || "0", "the database");
  if (topology === "cluster" && database !== 0)
    throw new Error("leave out the database: a cluster has only one");

  const parameters = new URLSearchParams(query?.replaceAll("+", "%2B"));
  if ([...parameters.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw new Error(`use only these parameters: ${PARAMETERS.join(", ")}`);
  }
  const [username, ...password] = userinfo.split(":").map(decodeUrlPart);
  if (username && password.length === 0)
    throw new Error("write the login as user:password@, or as :password@");
  const prefix = parameters.get("prefix") ?? "writegate:";
  const replicas = parameters.get("replicas");
  return {
    topology,
    tls: secure !== "",
    nodes,
    masterName,
    database,
    login: { username: username || undefined, password: password.join(":") || undefined },
    sentinelLogin: {
      username: parameters.get("sentinelUsername") ?? undefined,
      password: parameters.get("sentinelPassword") ?? undefined,
    },
    prefix,
    replicas: replicas === null ? undefined : wholeNumber(replicas, "replicas"),
    shown: `${url.split("://", 1)[0]}://${hosts}${path}, prefix "${prefix}"`,
  };
}

function parseNode(text: string, usualPort: number): Node {
  const [, ipv6, name, port = usualPort] = NODE.exec(text) ?? [];
  const host = ipv6 ?? name;
  if (!host || Number(port) > 65_535)
    throw new Error("write each host as HOST or HOST:PORT, with commas between");
  return { host, port: Number(port) };
}

function wholeNumber(text: string, what: string): number {
  if (!/^\d+$/.test(text)) throw new Error(`use a whole number for ${what}`);
  return Number(text);
}
