const LOST = { verdict: "lost" };

/** A process with a real engine in it. It may crash or be paused whenever anything is about to happen to it. */
export class GatewayProcess {
  dead = false;
  pausedUntil = 0;
  callers = new Set();

  constructor(world) {
    this.world = world;
    this.name = `g${++world.processes}-`;
    let tokens = 0;
    // It is a Redis or a cluster, with the product's own lists on top.
    const isCluster = !world.atomic;
    const soon = () => world.scheduler.now + 1500;
    const sets = {
      add: (set, members) => this.ask(soon(), () => world.enlist(set, members)),
      remove: (set, members) => this.ask(soon(), () => world.unlist(set, members)),
      range: (set, range) => this.ask(soon(), () => world.range(set, range)),
    };
    this.store = {
      atomic: world.atomic,
      now: world.clock,
      read: (keys, deadline) => this.ask(deadline, () => keys.map((key) => world.live(key))),
      count: (_key, deadline) => this.ask(deadline, () => 2),
      list: (query) => lists.list(query),
      countUnknown: () => lists.countUnknown(),
      swap: async (changes, deadline, event) => {
        const { add, remove } = event ? world.code.moveOf(event, changes, isCluster) : {};
        const move = () => {
          if (add) world.enlist(add.set, [add.text]);
          if (remove) world.unlist(remove.set, [remove.text]);
        };
        if (isCluster && event?.kind === "claim") move();
        for (const step of isCluster ? changes.map((change) => [change]) : [changes]) {
          const apply = () => world.apply(step, deadline) ?? (isCluster ? undefined : move());
          const conflict = await this.ask(deadline, apply, event ? "awaited" : "change");
          if (conflict) return conflict;
        }
        if (isCluster && event?.kind === "outcome") await this.ask(deadline, move).catch(() => undefined);
        return undefined;
      },
    };
    const lists = new world.code.Lists(this.store, sets, isCluster);
    const after = (delay, run) => {
      let cancelled = false;
      const cancel = world.scheduler.after(delay, () => this.deliver(() => cancelled || run()));
      return () => {
        cancelled = true;
        cancel();
      };
    };
    this.runtime = {
      after,
      token: () => this.name + tokens++,
      idleTime: () => world.scheduler.now,
      storeFailed: () => undefined,
    };
    this.engine = new world.code.Engine(this.store, this.runtime, 100);
    const notes = new world.code.Notes(this.store, this.runtime);
    this.receipts = new world.code.Receipts({
      table: world.receipts.viewOf(this),
      database: "shop",
      note: new world.code.TrustNote(notes, { route: "route" }),
      runtime: this.runtime,
      now: world.clock,
      onTrust: () => undefined,
      onFailure: () => undefined,
    });
  }

  /** Whether this fault of the store's strikes now. */
  suffers(fault) {
    const strikes = this.world.strikes(fault);
    if (strikes) this.world.history.troubled(this.name);
    return strikes;
  }

  deliver(run) {
    const { world } = this;
    const { scheduler } = world;
    if (this.dead) return;
    if (world.strikes("crash")) {
      scheduler.note(`${this.name} crashes`);
      this.dead = true;
      world.history.crashed(this.name);
      for (const hangUp of this.callers) hangUp();
      return;
    }
    if (scheduler.now >= this.pausedUntil && world.strikes("pause")) {
      this.pausedUntil = scheduler.now + scheduler.between(100, 15_000);
      world.history.troubled(this.name, this.pausedUntil);
      scheduler.note(`${this.name} is paused for ${Math.round(this.pausedUntil - scheduler.now)}`);
    }
    if (scheduler.now < this.pausedUntil)
      scheduler.after(this.pausedUntil - scheduler.now, () => this.deliver(run));
    else run();
  }

  /** What comes from outside reaches a paused process late, and a dead one never. */
  hears(news) {
    return new Promise((resolve) => news.then((value) => this.deliver(() => resolve(value))));
  }

  ask(deadline, operate, kind = "read") {
    const { world } = this;
    const { scheduler } = world;
    return new Promise((resolve, reject) => {
      const fail = () => this.deliver(() => reject(new world.code.StoreError("the store failed")));
      const cancelTimeout = scheduler.after(deadline - scheduler.now, fail);
      const latency = () =>
        this.suffers("slow store") ? scheduler.between(0, 2500) : scheduler.between(0.1, 3);
      if (world.strikes("outage")) world.outageUntil = scheduler.now + scheduler.between(100, 6000);
      if (scheduler.now < world.outageUntil) {
        world.history.troubled(this.name);
        scheduler.after(1, fail);
        return;
      }
      // The connection breaks, and what was sent on it may still arrive.
      if (this.suffers("broken connection")) scheduler.after(0.05, fail);
      // A busy store is still healthy, but lets a read overtake a change.
      const queueing = kind !== "read" && world.strikes("busy store") ? scheduler.between(10, 30) : 0;
      scheduler.after(queueing + latency(), () => {
        const result = operate();
        if (this.suffers("lost store reply")) return;
        const reply = (isKept) =>
          scheduler.after(latency(), () => {
            cancelTimeout();
            if (result === "failed" || !isKept) fail();
            else this.deliver(() => resolve(result));
          });
        if (kind !== "awaited" || result !== undefined) return reply(true);
        if (world.replicatedAt > scheduler.now) world.history.troubled(this.name, world.replicatedAt);
        world.whenReplicated(reply);
      });
    });
  }

  /** Resolves when this process is done with the request, to what its caller hears. */
  serve(request) {
    return new Promise((resolve, reject) => {
      const hangUp = () => resolve(LOST);
      this.callers.add(hangUp);
      this.deliver(() =>
        this.guard(request)
          .then(resolve, reject)
          .finally(() => this.callers.delete(hangUp)),
      );
    });
  }

  async guard(request) {
    const { world } = this;
    const { code, scheduler } = world;
    const { policy } = request.write;
    world.history.arrived(request, this.name);
    const listeners = { delivered: [], close: [] };
    let hasEnded = false;
    const delivery = new code.Delivery(this.engine, {
      onDelivered: (listener) => listeners.delivered.push(listener),
      onClose: (listener) => listeners.close.push(listener),
      get closed() {
        return hasEnded || request.gaveUp === "hung up";
      },
    });
    delivery.cancelled = async () => request.gaveUp === "cancelled";
    const undo = new code.RestUndo(request.write);
    const write = code.locate({
      ...request.write,
      undo,
      receipt: this.receiptFor(policy),
      arrivedAt: this.engine.now(),
    });
    const { claim, duplicate, ...answer } = await this.judge(request, write, delivery);
    if (answer.verdict === "applied") delivery.answers(claim, policy);
    if (answer.verdict === "replay") delivery.replays(duplicate, policy);

    await this.hears(scheduler.sleep(scheduler.between(0, 1)));
    const connected = request.gaveUp !== "hung up" && !world.strikes("answer lost at the socket");
    for (const listener of connected ? listeners.delivered : []) listener();
    hasEnded = true;
    for (const listener of listeners.close) listener();
    request.wasCutOff = !connected;
    const delivered = connected && request.gaveUp === undefined;
    world.auditor.answered(request, answer, delivered);
    return delivered && !world.strikes("answer lost further on") ? answer : LOST;
  }

  receiptFor({ onUnknown }) {
    const { code, hasReceipts, clock } = this.world;
    if (!hasReceipts || onUnknown !== "hold") return undefined;
    const settle = async (id) => {
      const proof = await this.receipts.settleFailure(id);
      if (typeof proof === "object") return { saw: "write", by: "receipt", id: String(proof.id) };
      return { saw: { voided: "void", undecided: "nothing" }[proof] ?? proof };
    };
    return { prefix: code.receiptPrefix(clock(), this.runtime.token()), settle };
  }

  async judge(request, write, delivery) {
    const { world } = this;
    const { code, scheduler } = world;
    const execute = async (attempt) => {
      await this.hears(scheduler.sleep(scheduler.between(0, 2)));
      const sends = attempt.maySend() && !world.strikes("API unreachable");
      const { receipt } = attempt;
      if (sends && attempt.claimId) world.auditor.sent(request, attempt.effectKey());
      let { status, id } = sends
        ? await this.hears(world.receive(request, attempt.requestId, receipt))
        : { status: 429 };
      let outcome = status ? code.outcomeOfStatus(status) : "unknown";
      if (receipt && outcome === "applied") this.receipts.expect(receipt);
      const proof = receipt && outcome === "unknown" && (await this.receipts.settleFailure(receipt));
      if (proof === "voided") [outcome, request.wasCalledVoided] = ["not-applied", true];
      if (typeof proof === "object") [outcome, id] = ["applied", proof.id];
      const idText = id && String(id);
      return {
        id,
        claim: attempt.claimId,
        result: {
          outcome,
          provedBy: proof === "voided" ? "void" : sends ? "rejection" : undefined,
          id: idText,
          response: { head: { status, headers: [] }, body: new Uint8Array() },
          lost: delivery.isLost,
          layer: "upstream",
          cause: "simulated",
        },
      };
    };
    const verdict = await this.engine.run(write, execute, (facts) => this.hears(world.lookUp(facts)));
    const { kind, value, first } = verdict;
    if (kind === "executed") return { verdict: value.result.outcome, id: value.id, claim: value.claim };
    const told = first?.record;
    return { verdict: kind, id: told?.id && Number(told.id), requestId: told?.requestId, duplicate: verdict };
  }
}
