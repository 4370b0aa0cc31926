import { ReceiptTable } from "./receipt-table.ts";

// The parts around the gateways: a store and an API. Each fails only as its contract allows.

const TIMEOUT = 4000;
const REPLICA_TIMEOUT = 500;
export const TIMES = { lease: 3000, wait: 2500, timeout: TIMEOUT, lateAnswerWait: 300_000 };

/** A caller's credentials may change, as from `ann` to `ann+7`, and the API knows that both are Ann's. */
const personOf = (caller) => caller.split("+")[0];

export class World {
  entries = new Map();
  sets = new Map();
  /** The replica has all changes but those in `backlog`. */
  replica = { entries: new Map(), sets: new Map() };
  backlog = [];
  replicatedAt = 0;
  failovers = 0;
  /** What the API has taken on. Each gets its `id` when it is committed. */
  records = [];
  lastId = 0;
  /** The chance of each kind of fault, at each step where it can happen. */
  faults = {};
  outageUntil = 0;
  processes = 0;
  receipts = new ReceiptTable(this);

  constructor(code, scheduler, auditor, atomic) {
    Object.assign(this, { code, scheduler, auditor, atomic });
    this.history = auditor.history;
    this.clock = code.strictlyRising(() => scheduler.now);
  }

  strikes(fault) {
    const strikes = this.scheduler.chance(this.faults[fault] ?? 0);
    if (strikes) this.auditor.count(fault);
    return strikes;
  }

  live(key) {
    const entry = this.entries.get(key);
    return entry?.expiresAt > this.scheduler.now ? entry : undefined;
  }

  /** The write records in the store, read as the format describes them and not by the product. */
  writes() {
    return [...this.entries.keys()].flatMap((key) => {
      const stored = key.startsWith("w:") && JSON.parse(this.live(key)?.value ?? "{}");
      return Array.isArray(stored) ? { key, requestId: stored[0], claim: stored[5], state: stored[9] } : [];
    });
  }

  enlist(name, members) {
    this.change(({ sets }) => sets.set(name, new Set([...(sets.get(name) ?? []), ...members])));
  }

  unlist(name, members) {
    const others = (set = []) => [...set].filter((member) => !members.includes(member));
    this.change(({ sets }) => sets.set(name, new Set(others(sets.get(name)))));
  }

  /** Changes the master now, and the replica later, in order. Replication may stall, and the master may then fail. */
  change(make) {
    const { scheduler } = this;
    make(this);
    if (scheduler.now >= this.replicatedAt && this.strikes("stalled replication")) {
      const stall = scheduler.between(50, 1500);
      this.replicatedAt = scheduler.now + stall;
      scheduler.note(`replication stalls for ${Math.round(stall)}`);
      if (this.strikes("failover")) scheduler.after(stall * scheduler.random(), () => this.failOver());
      scheduler.after(stall, () => this.replicate());
    }
    this.backlog.push({ make, at: scheduler.now });
    if (scheduler.now >= this.replicatedAt) this.replicate();
  }

  replicate() {
    if (this.scheduler.now >= this.replicatedAt)
      for (const { make } of this.backlog.splice(0)) make(this.replica);
  }

  failOver() {
    const lost = this.backlog.splice(0);
    this.scheduler.note(`the replica takes over, without ${lost.length} changes`);
    Object.assign(this, { entries: new Map(this.replica.entries), sets: new Map(this.replica.sets) });
    this.replicatedAt = 0;
    this.failovers++;
    if (lost.length > 0) this.history.rolledBack(lost[0].at);
  }

  /** As Redis's WAIT: calls back with whether the replica got all changes so far in time. */
  whenReplicated(done) {
    const { scheduler, failovers } = this;
    const lag = this.replicatedAt - scheduler.now;
    if (lag <= 0) done(true);
    else
      scheduler.after(Math.min(lag, REPLICA_TIMEOUT), () =>
        done(lag < REPLICA_TIMEOUT && failovers === this.failovers),
      );
  }

  range(name, { above, below, limit, descending }) {
    const members = [...(this.sets.get(name) ?? [])]
      .filter((member) => member > above && member < below)
      .sort();
    const first = (descending ? members.reverse() : members).slice(0, limit);
    return { members: first, last: first.at(limit - 1) };
  }

  /** One atomic step of a swap. */
  apply(changes, deadline) {
    if (this.scheduler.now > deadline) return "failed";
    for (const { key, expected } of changes) {
      if (expected !== this.code.ANY && this.live(key)?.revision !== expected)
        return { key, entry: this.live(key) };
    }
    this.change(({ entries }) => changes.map(({ key, next }) => entries.set(key, next)));
    for (const { key, next } of changes) {
      this.scheduler.note(`store ${key.slice(0, 8)} = ${next?.value}`);
    }
    return undefined;
  }

  /** The API gets a write. It may commit at any time within the route's timeout, even after its answer is lost. */
  async receive(request, requestId, receipt) {
    const { scheduler } = this;
    this.receipts.requests.set(receipt, request);
    const work = this.strikes("slow API") ? scheduler.between(0, TIMEOUT) : scheduler.between(1, 30);
    const refuses = request.job.forbidden || this.strikes("refusal");
    this.history.reachedApi(request, requestId, refuses);
    if (refuses) return scheduler.sleep(work).then(() => ({ status: 429 }));
    if (this.strikes("5xx before the commit")) return scheduler.sleep(work).then(() => ({ status: 500 }));
    const { caller, route } = request.job;
    // Only such a route says that its API honours request ids.
    const first = route.onUnknown === "resend" ? this.recordOf({ caller, requestId }) : undefined;
    if (first) this.auditor.count("resend honoured");
    const { committed } = first ?? this.takeOn(request, requestId, work, receipt);
    if (this.strikes("reset")) return scheduler.sleep(work * scheduler.random()).then(() => ({}));
    const id = await committed;
    if (id === undefined) return { status: 500 };
    if (this.strikes("late answer")) await scheduler.sleep(scheduler.between(TIMEOUT, 4 * TIMEOUT));
    if (this.strikes("5xx after the commit")) return { status: 503 };
    this.history.disclosed(id);
    return { status: 201, id };
  }

  takeOn(request, requestId, work, receipt) {
    const record = { caller: request.job.caller, requestId };
    const commit = () => {
      record.id = ++this.lastId;
      this.auditor.committed(request, record.id);
      return record.id;
    };
    // A gateway may be told of receipts that the API does not write.
    record.committed =
      receipt && this.writesReceipts
        ? this.receipts.transact(receipt, work, commit)
        : this.scheduler.sleep(work).then(commit);
    this.records.push(record);
    return record;
  }

  recordOf({ caller, requestId }) {
    const own = this.records.filter(
      (each) => each.caller === personOf(caller) && each.requestId === requestId,
    );
    return own.find(({ id }) => id !== undefined) ?? own[0];
  }

  async lookUp(write) {
    await this.scheduler.sleep(this.scheduler.between(1, 20));
    const id = this.recordOf(write)?.id;
    await this.scheduler.sleep(this.strikes("slow probe") ? this.scheduler.between(0, TIMEOUT) : 1);
    if (this.strikes("failed probe")) return { saw: "nothing" };
    if (id === undefined) return { saw: "absence" };
    this.history.disclosed(id);
    return { saw: "write", id: String(id) };
  }
}
