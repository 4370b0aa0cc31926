import type { Dialect } from "../../adapter/explain.ts";
import { SHUTTING_DOWN } from "../../adapter/explain.ts";
import { type Answered, Flow, type Met, type Replay, type RunEngine } from "../../adapter/flow.ts";
import type { Intent } from "../../adapter/intent.ts";
import { otherViewsOf, writeOf } from "../../adapter/intent.ts";
import { lineIfSentAnyway, type Source } from "../../adapter/lines.ts";
import type { Problem } from "../../adapter/problem.ts";
import { Refusal } from "../../adapter/problem.ts";
import type { Services } from "../../adapter/services.ts";
import type { Route } from "../../config/routes.ts";
import type { Failure } from "../../engine/outcome.ts";
import { CANCELLED, outcomeOfFailure } from "../../engine/outcome.ts";
import type { Disclosure } from "../../engine/rules/disclose.ts";
import type { Identity, OtherViews, Write } from "../../engine/write.ts";
import { JsonDocument } from "../../json/document.ts";
import type { ToolAnswers } from "../answers.ts";
import { errorResponse, MCP } from "../answers.ts";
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
export class StdioGuard extends Flow {
  private readonly services: StdioServices;
  private readonly turn: Turn;
  private readonly route: Route;
  /** Words the responses, once the message is known to be a tool call. */
  private answers: ToolAnswers | undefined;
  /** An observer holds nothing back, so its message is on its way while it is read. */
  private sent: Sent | undefined;

  constructor(services: StdioServices, turn: Turn) {
    const route = services.routes.unmatched("POST");
    super(services, turn, { name: "POST", route });
    this.services = services;
    this.turn = turn;
    this.route = route;
  }

  async run(draining: boolean): Promise<void> {
    try {
      await this.serve(draining);
    } catch (error) {
      this.endWithBug();
      throw error;
    }
  }

  protected get dialect(): Dialect {
    return MCP;
  }

  protected sendRefusal(problem: Problem, disclosure: Disclosure, met?: Met): Answered {
    const { kind, id } = this.turn.envelope;
    // A notification gets no response, but a line that cannot be read may have been a request.
    const isAwaited = this.write || kind === "request" || /^invalid_|^body_too_deep$/.test(problem.reason);
    this.turn.answer(
      isAwaited ? (this.answers?.refusal(problem, disclosure, met) ?? errorResponse(problem, id)) : undefined,
    );
    return {};
  }

  protected sendReplay(replay: Replay): Answered | undefined {
    const text = this.answers?.replay(replay);
    if (!text) return undefined;
    this.turn.answer(text);
    return {};
  }

  protected source(): Source {
    const { caller } = identityOf(this.services.host, this.operation.route);
    return { startedAt: this.turn.startedAt, process: `stdio:${process.ppid}`, caller, resource: "/" };
  }

  private async serve(draining: boolean): Promise<void> {
    const { services, turn, route, delivery } = this;
    if (route.mode === "observe") this.sent = turn.forward();
    const step = await this.read(route);
    if (step.kind === "ignore") return;
    if (step.kind === "respond") return turn.answer(step.text);
    if (step.kind === "pass") return this.pass(step);
    this.operation = step.kind === "write" ? step.call.intent.operation : step.operation;
    if (step.kind === "allow") {
      const { text, line } = await step.answer();
      turn.answer(text);
      return this.end(line);
    }
    this.answers = step.kind === "write" ? step.call.answers : step.answers;
    if (step.kind === "refuse") return this.withoutEngine(step.problem);

    const { call } = step;
    const observes = this.operation.route.mode !== "enforce";
    if (draining && !observes) return this.refuse(SHUTTING_DOWN);
    const relayed = observes ? this.relay() : undefined;
    const write = this.writeOf(call.intent, route, await this.otherViews());
    this.begin(write, turn.startedAt);
    const transport = new StdioCall(call, this, turn, services.log);
    const asking = relayed ? undefined : { ask: transport.askerOf(services.server) };
    const run: RunEngine = (execute) => call.run(write, execute, delivery, asking);
    return relayed
      ? this.observe(run, () => transport.hear(relayed))
      : this.enforce(run, (attempt) => transport.send(attempt));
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

  /** Deals with a message that cannot be put to the engine: it is refused, or else passed on unguarded. */
  private async withoutEngine(problem: Problem): Promise<void> {
    const line = lineIfSentAnyway(problem, this.operation.route);
    if (line === undefined) return this.refuse(problem);
    const heard = await this.relay();
    return this.end({ ...line, outcome: "sent" in heard ? outcomeOfFailure(heard).outcome : "applied" });
  }
}
