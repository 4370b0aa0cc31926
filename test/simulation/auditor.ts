import { History } from "./history.ts";
import { isOwedReplay, mayRun, mustRun } from "./lapses.ts";

export const DONE = ["applied", "replay", "self_duplicate"];

/**
 * Judges a run by what the callers were told and what the API committed. It shares no code with the
 * gateway. A job is one thing that a caller wants done once, however many requests it takes.
 */
export class Auditor {
  violations = [];
  counts = {};

  constructor(scheduler) {
    this.scheduler = scheduler;
    this.history = new History(scheduler);
  }

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  violated(promise, { name }, how) {
    this.violations.push(`${promise}: ${name} ${how}`);
    this.scheduler.note(`VIOLATION ${this.violations.at(-1)}`);
  }

  /** A provider charges once for each effect key. So two writes must not share one, and a voided write must keep its own. */
  sent(request, effectKey) {
    const { job } = request;
    const earlier = this.history.requests.filter((each) => each.effectKey !== undefined);
    request.effectKey = effectKey;
    if (earlier.some((each) => each.effectKey === effectKey && each.job !== job && !lookAlike(each.job, job)))
      this.violated("swallowed", job, "got the effect key of another write");
    const last = earlier.findLast((each) => each.job === job);
    const wasErased = this.history.rolledBackAt > 0 || this.counts["ruled forgotten"] > 0;
    if (!job.keepsId || !last?.isVoided || wasErased) return;
    if (last.effectKey === effectKey) this.count("effect key kept after a void");
    else this.violated("twice", job, "got a new effect key after a void");
  }

  committed(request, id) {
    const { history } = this;
    const { job } = request;
    const earlier = history.commits.filter(
      (commit) => commit.job === job || lookAlike(commit.job, job) || rivals(commit.job, job),
    );
    history.committed(request, id);
    if (request.wasCalledVoided) this.violated("misled", job, "was told of a void, and then committed");
    for (const commit of earlier) {
      const excuse = commit.job === job && job.keepsId ? undefined : mayRun(history, request, commit);
      if (excuse) this.count(`ran again ${excuse}`);
      else this.violated("twice", job, `was committed as ${id} beside ${commit.id}, of ${commit.job.name}`);
    }
  }

  answered(request, answer, delivered) {
    const { history } = this;
    const { job } = request;
    const { verdict, id, requestId } = answer;
    this.count(verdict);
    if (DONE.includes(verdict)) this.checkId(request, id);
    const isOwn = (each) => each.job.caller === job.caller && each.write.requestId === requestId;
    if (requestId && !history.requests.some(isOwn))
      this.violated("leaked", job, `was told the request id ${requestId}`);
    if (verdict === "request_id_reused")
      this.violated("swallowed", job, "was refused for an id that it alone uses");
    if (verdict === "third_party_collision" && !history.requests.some((each) => collide(each, request)))
      this.violated("swallowed", job, "collided with nobody");
    if (verdict === "self_duplicate" && isOwedReplay(history, request, history.commit(id)))
      this.violated("blocked", job, "was refused the answer that it had lost");
    history.answered(request, answer, delivered);
  }

  checkId(request, id) {
    const { job } = request;
    const commit = this.history.commit(id);
    if (commit === undefined) return this.violated("swallowed", job, "was told of a write that was not made");
    if (commit.request.write.caller !== request.write.caller && commit.job.caller === job.caller)
      return this.violated("leaked", job, "was told of a write that was made with other credentials");
    if (commit.job === job) return;
    const told = `was told the id of ${commit.job.name}`;
    if (commit.job.caller !== job.caller) return this.violated("leaked", job, told);
    if (!lookAlike(commit.job, job)) return this.violated("swallowed", job, told);
    const why = mustRun(this.history, request, commit);
    if (why) this.violated("swallowed", job, `${told} ${why}`);
  }

  /** When nothing is in flight any more, an operator must see exactly the writes that the store holds. */
  listed(state, writes, world) {
    const states = state === "applied" ? ["applied"] : ["unknown", "sending"];
    // A failover may lose members of the lists. Their writes are still guarded.
    if (this.history.rolledBackAt > 0) return;
    const held = world.writes().flatMap((write) => (states.includes(write.state) ? write.key : []));
    const shown = writes.map(({ key }) => key);
    if (String(held.sort()) !== String(shown.sort()))
      this.violated("hidden", { name: state }, `lists ${shown}, not ${held}`);
  }

  /**
   * After the faults have ended and `calm` has passed, a job has had a last try. `stored` is the store's
   * writes. `ruled`: an operator has been through the unknown writes.
   */
  concluded(job, { verdict }, { stored, calm, ruled }) {
    if (DONE.includes(verdict)) return;
    const { commits, requests } = this.history;
    const { probe, onUnknown, unknownWindow } = job.route;
    const inDoubt = (blocks) =>
      !ruled && requests.some((request) => blocks(request.job) && this.leftDoubt(request, stored));
    const isRival = (other) =>
      rivals(other, job) || ((other.credentials || job.credentials) && collideIfTwoCallers(other, job));
    const isHeld = !probe && onUnknown === "hold" && (job.keepsId || unknownWindow > calm);
    const excused =
      verdict === "third_party_collision"
        ? commits.some((commit) => isRival(commit.job)) || inDoubt(isRival)
        : verdict === "outcome_unknown" &&
          isHeld &&
          inDoubt((other) => other === job || lookAlike(other, job));
    if (!excused) this.violated("blocked", job, `ends on ${verdict}`);
  }

  /** Whether the gateways may be unable to tell what became of this request. */
  leftDoubt(request, stored) {
    const { history } = this;
    const commit = history.commits.find((each) => each.request === request);
    if (request.refused === false) return !commit || history.storedBy(commit) === Infinity;
    // Once a dead gateway's claim says "sending", nobody can know that nothing came of it.
    const isOrphan = ({ state, claim, requestId }) =>
      state === "sending" &&
      requestId === request.write.requestId &&
      (history.dead.some((name) => claim.startsWith(name)) || request.arrivedAt < history.rolledBackAt);
    return stored.some(isOrphan);
  }
}

/** Two jobs of one caller's that no request id tells apart. */
function lookAlike(a, b) {
  return a.content === b.content && a.caller === b.caller && !a.keepsId;
}

function rivals(a, b) {
  return a.content === b.content && a.caller !== b.caller && a.route.others === "collide";
}

function collideIfTwoCallers(a, b) {
  return a === b || (a.content === b.content && a.route.others === "collide");
}

/** Two requests that the gateway must take for two callers' equal writes. */
function collide(a, b) {
  return a.write.caller !== b.write.caller && collideIfTwoCallers(a.job, b.job);
}
