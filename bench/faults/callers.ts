import { setTimeout as sleep } from "node:timers/promises";
import { Agent } from "undici";
import { type Post, postAndHangUp, type Reply } from "./hang-up.ts";

/** One thing that one caller wants done once, and all that it was told. */
export interface Job {
  readonly job: number;
  readonly caller: string;
  readonly probed: boolean;
  /** Another caller has sent the same body and request id. */
  readonly rival: boolean;
  readonly answers: Answer[];
  /** A connection ended before its answer came. */
  lostAnswer?: boolean;
  /** How often its token has been refreshed between attempts. */
  refreshes?: number;
}

export interface Answer {
  readonly id?: number;
  readonly reason?: string;
  readonly retryable?: boolean;
}

export const CONCURRENCY = 128;
const MAX_ATTEMPTS = 150;
const DOUBLE_DISPATCH_RATE = 0.02;
const HANG_UP_RATE = 0.02;
const HANG_UP_AFTER = 10;
const REFRESH_RATE = 0.2;
const RIVAL_RATE = 0.02;

/**
 * Makes `count` writes as careless clients do: half without a request id, retrying blindly at any origin.
 * Those with an id sometimes refresh their token first.
 *
 * Under `transparent` none has an id. There a request that arrives after a whole answer is a new write, so those
 * callers send one request at a time, and stop at such an answer. Any duplicate is then the gateway's fault.
 */
export async function makeWrites(
  origins: string[],
  count: number,
  {
    preset = "strict",
    noProbe,
    receipts,
  }: { readonly preset?: string; readonly noProbe?: boolean; readonly receipts?: boolean },
  onProgress: (done: number) => void,
): Promise<Job[]> {
  const agent = new Agent({ headersTimeout: 30_000 });
  const jobs: Job[] = [];
  const transparent = preset === "transparent";
  const hasId = ({ job }: Job): boolean => !transparent && job % 4 < 2;

  const send = async (post: Post, hangsUp: boolean): Promise<Reply> => {
    if (hangsUp && transparent) return postAndHangUp(post, HANG_UP_AFTER);
    const signal = hangsUp ? AbortSignal.timeout(HANG_UP_AFTER) : undefined;
    const response = await agent.request({ ...post, method: "POST", signal });
    return { status: response.statusCode, body: await response.body.json() };
  };

  const attempt = async (write: Job, hangsUp = false): Promise<boolean> => {
    const { job, caller, probed, answers } = write;
    const origin = origins[Math.floor(Math.random() * origins.length)];
    const headers = {
      authorization: `${caller}.${write.refreshes ?? 0}`,
      "content-type": "application/json",
      "idempotency-key": hasId(write) ? `K${job}` : "",
    };
    const body =
      Math.random() < 0.5 ? `{"job":${job},"cents":500}` : `{ "cents": 5e2, "note": null, "job": ${job} }`;
    const post = { origin, path: probed ? "/probed" : "/plain", headers, body };
    try {
      const reply = await send(post, hangsUp);
      const answer = reply.body as Answer;
      answers.push(answer);
      return answer.id !== undefined || (reply.status < 500 && !answer.retryable);
    } catch (error) {
      write.lostAnswer ||= (error as NodeJS.ErrnoException).code !== "ECONNREFUSED";
      return false;
    }
  };

  const pursue = async (job: Job): Promise<void> => {
    jobs.push(job);
    const copy = !transparent && Math.random() < DOUBLE_DISPATCH_RATE ? attempt(job) : undefined;
    let done = await attempt(job, Math.random() < HANG_UP_RATE);
    await copy;
    for (let attempts = 1; !done && attempts < MAX_ATTEMPTS; attempts++) {
      await sleep(Math.min(attempts * 20, 300));
      if (hasId(job) && Math.random() < REFRESH_RATE) job.refreshes = (job.refreshes ?? 0) + 1;
      done = await attempt(job);
    }
  };

  let next = 0;
  const work = async (): Promise<void> => {
    for (let job = next++; job < count; job = next++) {
      const probed = !noProbe && job % 2 === 0;
      await pursue({ job, caller: `Bearer user${job % 7}`, probed, rival: false, answers: [] });
      if (Math.random() < RIVAL_RATE)
        await pursue({ job, caller: "Bearer rival", probed, rival: true, answers: [] });
      onProgress(job);
    }
  };
  if (receipts)
    await pursue({ job: next++, caller: "Bearer first", probed: false, rival: false, answers: [] });
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
  await agent.destroy();
  return jobs;
}
