import { DONE } from "./auditor.ts";
import { GatewayProcess } from "./gateway-process.ts";
import { requestFor } from "./jobs.ts";

/** Callers who retry blindly at any of three gateways, give up waiting, and sometimes dispatch twice. */
export class Callers {
  requests = 0;

  constructor(world) {
    this.world = world;
    this.gateways = [1, 2, 3].map(() => new GatewayProcess(world));
  }

  send(job, isRetry) {
    const { world, gateways } = this;
    const at = world.scheduler.pick(0, 1, 2);
    if (gateways[at].dead) gateways[at] = new GatewayProcess(world);
    // Without a request id, nothing could show that a request with new credentials is a retry.
    if (isRetry && job.keepsId && !job.named && world.strikes("changed credentials"))
      job.credentials = `${job.caller}+${this.requests}`;
    const request = requestFor(job, ++this.requests, isRetry, world.code);
    world.history.asked(request);
    return { request, heard: gateways[at].serve(request) };
  }

  dawdle() {
    const { scheduler } = this.world;
    return scheduler.sleep(scheduler.pick(0, 5, 500, 6000) * scheduler.random());
  }

  /** Resolves to the last answer, and to all the requests that it took. */
  async pursue(job) {
    const { scheduler } = this.world;
    const sent = [];
    let answer = {};
    for (let tries = 0; tries < (job.forbidden ? 1 : 5) && !DONE.includes(answer.verdict); tries++) {
      if (tries > 0) await this.dawdle();
      const copies = Array.from({ length: scheduler.pick(1, 1, 2, 3) }, () => this.send(job, tries > 0));
      sent.push(...copies);
      const patience = scheduler.sleep(scheduler.pick(50, 10_000)).then(() => ({}));
      answer = await Promise.race([...copies.map(({ heard }) => heard), patience]);
      for (const { request } of copies) request.gaveUp = scheduler.pick("hung up", "cancelled", undefined);
    }
    return { answer, sent };
  }

  /** Resolves to the jobs. */
  async atOnce(jobs) {
    await Promise.all(jobs.map((job) => this.dawdle().then(() => this.pursue(job))));
    return jobs;
  }

  /** Stops at a job that does not get done. Resolves to a list of the last job alone. */
  async inTurn(series) {
    const { scheduler } = this.world;
    for (let job = series.next().value; ; ) {
      const { answer, sent } = await this.pursue(job);
      // Without request ids, nobody could tell a straggler of this job from a request of the next.
      await Promise.all(sent.map(({ heard }) => heard));
      const next = job.forbidden || DONE.includes(answer.verdict) ? series.next(answer.id).value : undefined;
      if (next === undefined) return [job];
      job = next;
      await scheduler.sleep(scheduler.pick(0, 0, 500, 15_000, 15_000) * scheduler.random());
    }
  }
}
