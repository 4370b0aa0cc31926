import { Auditor } from "./auditor.ts";
import { GatewayProcess } from "./gateway-process.ts";
import { Scheduler } from "./scheduler.ts";
import { TIMES, World } from "./world.ts";

// Agents that call tools through two gateways. An agent works through a list of tasks, each of which is one action that
// it wants done once. Its host times out, drops results and dispatches twice, and its model retries in other words.
// Each agent knows what its own tools have committed, and so audits the gateways without any of their code.

const HOUR = 3_600_000;
const GATEWAY_FAULTS = {
  crash: 0.01,
  pause: 0.01,
  outage: 0.005,
  "slow store": 0.04,
  "lost store reply": 0.04,
  "broken connection": 0.04,
};
export const AGENT_FAULTS = {
  "timeout with a cancellation": 0.3,
  "silent timeout": 0.3,
  "double dispatch": 0.3,
  "error after the commit": 0.2,
  "error before the commit": 0.2,
  "server crash": 0.1,
};
const POLICY = {
  ...TIMES,
  window: HOUR,
  answeredWindow: 0,
  unknownWindow: HOUR,
  undoWindow: HOUR,
  retention: HOUR,
  unknownRetention: HOUR,
  others: "allow",
  newRequestId: "new-write",
  onDuplicate: "replay",
  onMismatch: "reject",
  onUnknown: "hold",
  hasToolCalls: true,
  stopsNextRepeat: true,
};
/** Long enough for a healthy gateway to store what it has just told its caller. */
const THINKING = 150;
const REFUSALS = ["self_duplicate", "outcome_unknown"];
const reads = (tool) => tool === "get" || tool === "look";
const LOST = { verdict: "lost" };

/** One run of the real engine, given as `code`. The same seed gives the same run. */
export async function simulateAgents(code, seed, trace = undefined) {
  const scheduler = Object.assign(new Scheduler(seed), { trace });
  const auditor = new Auditor(scheduler);
  const world = new World(code, scheduler, auditor, scheduler.chance(0.5));
  // Only while the gateways are well is it wrong to refuse ordinary work, or to miss a retry in other free text.
  const isCalm = scheduler.chance(0.6);
  for (const [fault, most] of Object.entries({ ...AGENT_FAULTS, ...(!isCalm && GATEWAY_FAULTS) }))
    world.faults[fault] = scheduler.pick(0, most / 2, most);
  world.faults["busy store"] = scheduler.pick(0, 0.3);
  const gateways = [];
  const gateway = () => {
    const at = scheduler.pick(0, 1);
    if (gateways[at]?.dead !== false) gateways[at] = new GatewayProcess(world);
    return gateways[at];
  };
  const agents = ["ann", "ben"].map((name) => new Agent(name, world, gateway, isCalm));
  await scheduler.run(Promise.all(agents.map((agent) => agent.work())));
  return { violations: auditor.violations, counts: auditor.counts };
}

class Agent {
  /** The tools that have failed it or left it without a result, after which a refusal is no fault. */
  troubled = new Set();
  /** The actions whose latest call ended in an error, and those that a ticket has let it repeat freely. */
  failed = new Set();
  repeatable = new Set();
  lastWrite = undefined;
  calls = new Map();

  constructor(name, world, gateway, isCalm) {
    Object.assign(this, { name, world, gateway, isCalm, scheduler: world.scheduler, auditor: world.auditor });
  }

  async work() {
    const { scheduler } = this;
    for (let at = 0; at < 10; at++) {
      const [tool, text] = [scheduler.pick("set", "set", "send", "get"), scheduler.pick("a", "b")];
      const task = {
        name: `${this.name}/${at}`,
        tool,
        text,
        action: `${tool} ${text}`,
        commits: [],
        open: [],
      };
      await this.carryOut(task);
      await Promise.all(task.open);
      await scheduler.sleep(THINKING);
    }
  }

  async carryOut(task) {
    const { scheduler, auditor, world } = this;
    const { tool, action } = task;
    const isClear = this.isCalm && !this.troubled.has(tool) && !this.failed.has(action);
    const mustRun = isClear && (reads(tool) || this.lastWrite !== action || this.repeatable.has(action));
    const first = this.call(task, task.text);
    // A poll that is dispatched twice may rightly run twice.
    const second = !reads(tool) && world.strikes("double dispatch") && this.callAgain(task, first);
    let answer = await first.heard;
    await second;
    if (mustRun && REFUSALS.includes(answer.verdict) && !second)
      auditor.violated("refused", task, `was ordinary work, and got ${answer.verdict}`);
    if (isClear && answer.verdict === "replay" && !task.commits.includes(answer.id))
      auditor.violated("swallowed", task, "got an earlier task's result as its own");

    for (let retries = 0; retries < 3 && !["ran", "replay", "error"].includes(answer.verdict); retries++) {
      if (answer.permission !== "repeats") this.troubled.add(tool);
      await scheduler.sleep(THINKING + scheduler.pick(0, 0, TIMES.timeout));
      if (answer.ticket) {
        // The model checks, and uses its ticket only if its task has had no effect.
        await Promise.all(task.open);
        if (task.commits.length > 0) break;
        answer = await this.useTicket(task, answer);
      } else {
        if (scheduler.chance(0.3)) await this.poll(task);
        const mayReword = this.isCalm && answer.invitesRewording && !second && scheduler.chance(0.4);
        if (mayReword) auditor.count("retry in other free text");
        answer = await this.call(task, mayReword ? `${task.name} reworded` : task.text).heard;
      }
    }
    if (!["ran", "error"].includes(answer.verdict) && answer.permission !== "repeats")
      this.troubled.add(tool);
  }

  /** The model looks at something else before it retries. */
  async poll({ name, open }) {
    await this.call({ name, tool: "look", action: "look", commits: [], open }, name).heard;
  }

  /** The host dispatches the call a second time, at once or when the first has its answer. */
  async callAgain(task, first) {
    if (this.scheduler.chance(0.5)) await first.heard;
    const { verdict } = await this.call(task, task.text).heard;
    if (["lost", "try again"].includes(verdict)) this.troubled.add(task.tool);
  }

  async useTicket(task, { ticket, permission }) {
    const gateway = this.gateway();
    const redeemed = await this.through(gateway, () =>
      gateway.engine.redeem(ticket, this.name, () => POLICY),
    );
    if (permission === "repeats") this.repeatable.add(task.action);
    this.auditor.count(`ticket for ${permission}`);
    const answer = await this.call(task, task.text).heard;
    if (this.isCalm && redeemed.result === permission && answer.ticket === ticket)
      this.auditor.violated("refused", task, "was given the ticket that it had just used");
    return answer;
  }

  through(gateway, run) {
    return new Promise((resolve, reject) => {
      const hangUp = () => resolve(LOST);
      gateway.callers.add(hangUp);
      gateway.deliver(() =>
        run()
          .then(resolve, reject)
          .finally(() => gateway.callers.delete(hangUp)),
      );
    });
  }

  /** Sends one call. Its explanation is worded anew about half of the time. */
  call(task, text) {
    const { scheduler, world } = this;
    const serial = this.calls.size;
    const call = { id: `${task.name}#${serial}`, task, action: `${task.tool} ${text}` };
    call.content = `${call.action} because ${scheduler.pick(0, serial)}`;
    this.calls.set(call.id, call);
    call.timeout = ["timeout with a cancellation", "silent timeout"].find((fault) => world.strikes(fault));
    const gateway = this.gateway();
    scheduler.note(`${gateway.name} gets ${call.id}: ${call.content}, ${call.timeout ?? "no timeout"}`);
    const served = this.through(gateway, () => this.serve(gateway, call));
    task.open.push(served.then(() => call.work));
    if (!call.timeout) return { heard: served };
    const timedOut = scheduler.sleep(TIMES.timeout / 8).then(() => {
      call.cancelled = call.timeout !== "silent timeout" && !call.answered;
      if (call.cancelled) gateway.deliver(() => call.delivery?.giveUp?.());
      return { ...LOST, invitesRewording: call.cancelled && call.work !== undefined };
    });
    return { heard: Promise.race([served, timedOut]) };
  }

  /** What an adapter does with a call. */
  async serve(gateway, call) {
    const { code } = this.world;
    const { engine } = gateway;
    const listeners = [];
    const delivery = new code.Delivery(engine, {
      onDelivered: (listener) => listeners.push(listener),
      onClose: () => undefined,
      closed: false,
    });
    Object.assign(call, { delivery }).delivery.cancelled = async () => call.cancelled === true;
    const write = code.locate(this.writeOf(call, gateway));
    const verdict = await engine.run(write, async (attempt) => {
      delivery.awaits(attempt.claimId, POLICY);
      if (call.cancelled) delivery.giveUp();
      if (attempt.maySend()) call.work = this.runTool(call);
      const result = call.work ? await gateway.hears(call.work) : { outcome: "not-applied" };
      return { result, claim: attempt.claimId };
    });
    const answer =
      verdict.kind === "executed" ? this.passOn(verdict.value, delivery) : this.stop(write, verdict, call);
    if (verdict.kind === "replay") delivery.replays(verdict, POLICY);
    call.answered = true;
    for (const listener of listeners) listener();
    this.scheduler.note(`${call.id} is told ${answer.verdict} ${answer.permission ?? ""}`);
    return answer;
  }

  writeOf({ id, task, action, content }, gateway) {
    const { name } = this;
    const facts = { gateway: gateway.name, alike: `${name} ${action}` };
    return {
      ...{
        tenant: "",
        caller: name,
        operation: "POST",
        resource: "/",
        shownResource: "/",
        variant: "",
        keyScheme: "r1",
      },
      contentKey: content,
      requestId: id,
      minted: true,
      call: { facts, similar: task.tool, agent: name, mayWrite: !reads(task.tool) },
      arrivedAt: gateway.engine.now(),
      policy: POLICY,
    };
  }

  async runTool({ task, timeout, id: name }) {
    const { world, scheduler, auditor } = this;
    const { tool, action } = task;
    if (!reads(tool)) this.lastWrite = action;
    await scheduler.sleep(timeout ? scheduler.between(0, TIMES.timeout) : scheduler.between(1, 30));
    const unknown = { outcome: "unknown", layer: "upstream", cause: "simulated" };
    const response = { head: {}, body: new Uint8Array() };
    this.failed.add(action);
    if (world.strikes("error before the commit")) return { ...unknown, response, definite: true };
    const id = String(++world.lastId);
    scheduler.note(`the tool commits ${name} as ${id}`);
    if (task.commits.push(id) > 1 && !reads(tool) && !this.repeatable.has(action))
      auditor.violated("twice", task, `was committed as ${task.commits}`);
    if (world.strikes("error after the commit")) return { ...unknown, response };
    if (world.strikes("server crash")) return unknown;
    this.failed.delete(action);
    return { outcome: "applied", id, response };
  }

  passOn({ result, claim }, delivery) {
    if (result.outcome === "applied") {
      delivery.answers(claim, POLICY);
      return { verdict: "ran", id: result.id };
    }
    if (result.response) delivery.answers(claim, POLICY, ["failed"]);
    if (result.definite) return { verdict: "error" };
    return {
      verdict: result.response ? "try again" : "lost",
      invitesRewording: result.outcome === "unknown",
    };
  }

  stop(write, verdict, call) {
    const { code } = this.world;
    const { kind, first, permission = "retry" } = verdict;
    this.auditor.count(`call: ${kind}`);
    if (!first) return { verdict: kind };
    const told = code.discloseDuplicate(write, verdict).requestId;
    if (told !== undefined && this.calls.get(told)?.action !== call.action)
      this.auditor.violated("leaked", call.task, `was told of ${told}`);
    const ticket = REFUSALS.includes(kind) ? code.ticketFor(first, this.name, permission) : undefined;
    return { verdict: kind, id: first.record.id, ticket, permission };
  }
}
