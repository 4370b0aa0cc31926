import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Api } from "./api.ts";
import { AUTHORIZATION, Writes } from "./writes.ts";

export const CONNECTIONS = 64;

const SCRIPT = fileURLToPath(new URL("load.lua", import.meta.url));
const REPLAY_POOL = 512;

export interface Load {
  readonly url: string;
  readonly template: string;
  /** After this many requests, the first comes again. */
  readonly distinct: number;
  readonly reachesApi: boolean;
}

export function newWrites(url: string): Load {
  return { url, template: new Writes().template(url), distinct: 1e12, reachesApi: true };
}

/** For an application that answers them itself. */
export function ownWrites(url: string): Load {
  return { ...newWrites(url), reachesApi: false };
}

export async function replays(url: string): Promise<Load> {
  const writes = new Writes();
  await writes.send(url, REPLAY_POOL, CONNECTIONS);
  return { url, template: writes.template(url), distinct: REPLAY_POOL, reachesApi: false };
}

export function reads(url: string): Load {
  const head = ["GET /orders/1 HTTP/1.1", `host: ${new URL(url).host}`, `authorization: ${AUTHORIZATION}`];
  return { url, template: `${head.join("\r\n")}\r\n\r\n`, distinct: 1, reachesApi: true };
}

export interface Run {
  readonly seconds: number;
  readonly connections?: number;
  /** Watches until the load ends, and gives the number of requests that it sent to the API itself. */
  watch?(ended: AbortSignal): Promise<number>;
}

export interface Figures {
  readonly answers: number;
  readonly perSecond: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
}

type Summary = Record<"answers" | "us" | "p50Us" | "p99Us" | "refused" | "broken", number>;

/** Throws unless every answer was a success, and the API saw what it should have. */
export async function measure(api: Pick<Api, "requests">, load: Load, run: Run): Promise<Figures> {
  const { seconds, connections = CONNECTIONS, watch } = run;
  const before = await api.requests();
  const end = new AbortController();
  const [summary, watched = 0] = await Promise.all([
    wrk(load, seconds, connections, end.signal).finally(() => end.abort()),
    watch?.(end.signal),
  ]).finally(() => end.abort());
  const reached = (await api.requests()) - before - watched;

  const { answers, refused, broken } = summary;
  if (answers === 0 || refused > 0 || broken > 0) {
    throw new Error(`of ${answers} answers ${refused} were errors, and there were ${broken} socket errors`);
  }
  // wrk leaves a request unanswered on each connection, and the last run's may be late.
  const [least, most] = load.reachesApi ? [answers, answers + 2 * connections] : [0, 0];
  if (!(reached >= least && reached <= most)) {
    throw new Error(`for ${answers} answers the API should see ${least} to ${most} requests, not ${reached}`);
  }
  return {
    answers,
    perSecond: (answers / summary.us) * 1e6,
    p50Ms: summary.p50Us / 1000,
    p99Ms: summary.p99Us / 1000,
  };
}

async function wrk(load: Load, seconds: number, connections: number, signal: AbortSignal): Promise<Summary> {
  // One thread, so that one counter numbers the writes.
  const flags = ["-t1", `-c${connections}`, `-d${seconds}s`, "--timeout", "10s", "-s", SCRIPT];
  const args = [...flags, load.url, "--", load.template, String(load.distinct)];
  const { stdout } = await promisify(execFile)("wrk", args, { signal });
  return JSON.parse(stdout.slice(stdout.lastIndexOf("{")));
}
