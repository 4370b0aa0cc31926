import { SHUTTING_DOWN } from "../../adapter/explain.ts";
import type { Intent, Operation } from "../../adapter/intent.ts";
import { otherViewsOf, writeOf } from "../../adapter/intent.ts";
import type { Line } from "../../adapter/lines.ts";
import { entryFor, evidenceOf, lineOfBug, lineOfRefusal } from "../../adapter/lines.ts";
import type { Problem } from "../../adapter/problem.ts";
import { Refusal } from "../../adapter/problem.ts";
import type { Services } from "../../adapter/services.ts";
import { WriteSpan } from "../../adapter/span.ts";
import type { Route } from "../../config/routes.ts";
import { Delivery } from "../../engine/delivery.ts";
import type { Failure } from "../../engine/outcome.ts";
import { CANCELLED, outcomeOfFailure } from "../../engine/outcome.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Identity, OtherViews, Write } from "../../engine/write.ts";
import { JsonDocument } from "../../json/document.ts";
import type { ToolAnswers } from "../answers.ts";
import { errorResponse } from "../answers.ts";
import type { Passing } from "../client.ts";
import type { Dispatcher, Step } from "../dispatcher.ts";
import { StdioCall } from "./call.ts";
import type { HostFacts } from "./host.ts";
import { identityOf, incomingOf } from "./host.ts";
import type { Sent, ServerLink } from "./server.ts";
import type { Turn } from "./turn.ts";

/** What all messages of one host share. */
export interface StdioServices extends Services {
  readonly dispatcher: Dispatcher;
  readonly server: ServerLink;
  readonly host: HostFacts;
  readonly session: string;
}

/** Handles one message from the host: reads it, passes, guards or answers it, and writes its line in the journal. */
export class StdioGuard {
  private readonly services: StdioServices;
  private readonly turn: Turn;
  private readonly route: Route;
  private readonly arrivedAt: Ms;
  private readonly delivery: Delivery;
  private operation: Operation;
  private write: Write | undefined;
  private span: WriteSpan | undefined;
  /** An observer holds nothing back, so its message is on its way while it is read. */
  private sent: Sent | undefined;

  constructor(services: StdioServices, turn: Turn) {
    this.services = services;
    this.turn = turn;
    this.route = services.routes.unmatched("POST");
    this.arrivedAt = services.engine.now();
    this.delivery = new Delivery(services.engine, turn);
    this.operation = { name: "POST", route: this.route };
  }

  async run(draining: boolean): Promise<void> {
    try {
      const line = await this.serve(draining);
      const isObserved = line?.mode === "observe";
      const { write, arrivedAt, delivery } = this;
      const evidence = isObserved ? await evidenceOf(line, { write }, arrivedAt, delivery) : undefined;
      if (line) this.journal({ ...line, evidence });
    } catch (error) {
      this.journal(lineOfBug({ operation: this.operation, write: this.write }));
      throw error;
    }
  }

  private async serve(draining: boolean): Promise<Line | undefined> {
    const { services, turn, route } = this;
    if (route.mode === "observe") this.sent = turn.forward();
    const step = await this.read(route);
    if (step.kind === "ignore") return undefined;
    if (step.kind === "respond") return void turn.answer(step.text);
    if (step.kind === "pass") return void (await this.pass(step));
    this.operation = step.kind === "write" ? step.call.intent.operation : step.operation;
    if (step.kind === "refuse") return this.refuse(step.problem, step.answers);
    if (step.kind === "allow") {
      const { text, line } = await step.answer();
      turn.answer(text);
      return line;
    }

    const observes = this.operation.route.mode !== "enforce";
    if (draining && !observes) return this.refuse(SHUTTING_DOWN, step.call.answers);
    const relayed = observes ? this.relay() : undefined;
    this.write = this.writeOf(step.call.intent, route, await this.otherViews());
    this.span = WriteSpan.start(this.operation, turn.startedAt);
    const call = new StdioCall(step.call, this.write, turn, this.delivery, services.log);
    return relayed ? call.observe(relayed) : call.enforce(services.server, (line) => this.journal(line));
  }

  private async read(route: Route, callerRule = route): Promise<Step> {
    const { dispatcher, host, session, server } = this.services;
    const incoming = incomingOf(this.turn.line, route, host, session, server.name);
    const identify = (own: Route): Identity =>
      identityOf(host, callerRule === route ? own : { ...own, caller: callerRule.caller });
    return dispatcher.read({ ...incoming, identify }).catch((error: unknown) => {
      if (!(error instanceof Refusal)) throw error;
      return { kind: "refuse", operation: this.operation, problem: error.problem };
    });
  }

  private writeOf(intent: Intent, { rules }: Route, views?: OtherViews): Write {
    return writeOf(intent, { operation: "POST", arrivedAt: this.arrivedAt, rules }, views);
  }

  private otherViews(): Promise<OtherViews> {
    const others = this.services.formerRoutes.routesOf("POST", "/", this.route);
    return otherViewsOf(this.route, others, async (route, asFormerSelf) => {
      const step = await this.read(route, asFormerSelf ? route : this.operation.route);
      return step.kind === "write" ? this.writeOf(step.call.intent, route) : undefined;
    });
  }

  private async pass({ onSend, watcher }: Passing): Promise<void> {
    const { turn } = this;
    turn.isPending = false;
    const sent = this.sent ?? turn.forward();
    const noted = onSend?.(turn);
    turn.onClose(() => sent.abort(CANCELLED));
    const [heard] = await Promise.all([sent.response, noted]);
    // If the server has ended, the host is about to see that for itself.
    if ("sent" in heard) return turn.close();
    const response = watcher && new JsonDocument(heard);
    const learning = watcher?.learn(response, turn);
    if (watcher && watcher.route.mode !== "observe") await learning;
    turn.answer(watcher?.rewrite?.(response) ?? heard);
    await learning;
  }

  /** Passes the message on whatever the engine says, and its response back. */
  private async relay(): Promise<Uint8Array | Failure> {
    const heard = await (this.sent ?? this.turn.forward()).response;
    this.turn.answer("sent" in heard ? undefined : heard);
    return heard;
  }

  private async refuse(problem: Problem, answers: ToolAnswers | undefined): Promise<Line> {
    const { mode, onOversize } = this.operation.route;
    const isForwarded = problem.reason === "body_too_large" && onOversize === "forward";
    if (mode !== "enforce" || isForwarded) {
      const heard = await this.relay();
      const outcome = "sent" in heard ? outcomeOfFailure(heard).outcome : "applied";
      return {
        verdict: isForwarded ? "forwarded" : problem.reason,
        outcome,
        mode: mode === "enforce" ? "unguarded" : "observe",
      };
    }
    const { kind, id } = this.turn.envelope;
    // A notification gets no response, but a line that cannot be read may have been a request.
    const isAwaited = kind === "request" || /^invalid_|^body_too_deep$/.test(problem.reason);
    this.turn.answer(isAwaited ? (answers?.refusal(problem, {}) ?? errorResponse(problem, id)) : undefined);
    return lineOfRefusal(problem, {});
  }

  private journal(line: Line): void {
    const { journal, host } = this.services;
    this.span?.end(line);
    const { operation, write } = this;
    const { caller } = identityOf(host, operation.route);
    const source = {
      startedAt: this.turn.startedAt,
      process: `stdio:${process.ppid}`,
      caller,
      operation,
      write,
      resource: "/",
    };
    journal.add(entryFor(line, source, journal));
  }
}
