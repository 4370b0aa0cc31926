import { setTimeout as sleep } from "node:timers/promises";
import { Agent } from "undici";

/** One thing that one caller wants done once, and all that it was told. */
export interface Job {
  readonly job: number;
  readonly caller: string;
  readonly probed: boolean;
  /** Another caller has sent the same body and request id. */
  readonly rival: boolean;
  readonly answers: Answer[];
}

export interface Answer {
  readonly id?: number;
  readonly reason?: string;
  readonly retryable?: boolean;
}

const CONCURRENCY = 128;
const MAX_ATTEMPTS = 150;
const DOUBLE_DISPATCH_RATE = 0.02;
const HANG_UP_RATE = 0.02;
const RIVAL_RATE = 0.02;

/** Makes `count` writes as careless clients do: half without a request id, retrying blindly at any origin. */
export async function makeWrites(
  origins: string[],
  count: number,
  onProgress: (done: number) => void,
): Promise<Job[]> {
  const agent = new Agent({ headersTimeout: 30_000 });
  const jobs: Job[] = [];

  const attempt = async ({ job, caller, probed, answers }: Job, signal?: AbortSignal): Promise<boolean> => {
    const origin = origins[Math.floor(Math.random() * origins.length)];
    const headers = {
      authorization: caller,
      "content-type": "application/json",
      "idempotency-key": job % 4 < 2 ? `K${job}` : "",
    };
    const body =
      Math.random() < 0.5 ? `{"job":${job},"cents":500}` : `{ "cents": 5e2, "note": null, "job": ${job} }`;
    try {
      const response = await agent.request({
        origin,
        path: probed ? "/probed" : "/plain",
        method: "POST",
        headers,
        body,
        signal,
      });
      const answer = (await response.body.json()) as Answer;
      answers.push(answer);
      return answer.id !== undefined || (response.statusCode < 500 && !answer.retryable);
    } catch {
      return false;
    }
  };

  const pursue = async (job: Job): Promise<void> => {
    jobs.push(job);
    const copy = Math.random() < DOUBLE_DISPATCH_RATE ? attempt(job) : undefined;
    let done = await attempt(job, Math.random() < HANG_UP_RATE ? AbortSignal.timeout(10) : undefined);
    await copy;
    for (let attempts = 1; !done && attempts < MAX_ATTEMPTS; attempts++) {
      await sleep(Math.min(attempts * 20, 300));
      done = await attempt(job);
    }
  };

  let next = 0;
  const work = async (): Promise<void> => {
    for (let job = next++; job < count; job = next++) {
      const probed = job % 2 === 0;
      await pursue({ job, caller: `Bearer user${job % 7}`, probed, rival: false, answers: [] });
      if (Math.random() < RIVAL_RATE)
        await pursue({ job, caller: "Bearer rival", probed, rival: true, answers: [] });
      onProgress(job);
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
  await agent.destroy();
  return jobs;
}
