import type { Route, SchemeSettings } from "../../config/route.ts";
import type { Failure } from "../../engine/outcome.ts";
import { CANCELLED, outcomeOfFailure } from "../../engine/outcome.ts";
import type { Disclosure } from "../../engine/rules/disclose.ts";
import type { Identity, Rekeyings, Write } from "../../engine/write.ts";
import type { Services } from "../../flow/dependencies.ts";
import type { Dialect } from "../../flow/explain.ts";
import { SHUTTING_DOWN } from "../../flow/explain.ts";
import { type Answered, type DuplicateRequest, Flow, type Replay, type RunEngine } from "../../flow/flow.ts";
import type { Intent } from "../../flow/intent.ts";
import { rekeyingsOf, writeOf } from "../../flow/intent.ts";
import type { Problem } from "../../flow/problem.ts";
import { ProblemError } from "../../flow/problem.ts";
import { type RequestOrigin, summaryIfSentAnyway } from "../../flow/summary.ts";
import { JsonDocument } from "../../json/document.ts";
import type { ToolAnswers } from "../answers.ts";
import { errorResponse, MCP } from "../answers.ts";
import type { Passing } from "../client.ts";
import type { Dispatch, Dispatcher } from "../dispatcher.ts";
import { StdioCall } from "./call.ts";
import type { HostFacts } from "./host.ts";
import { identityOf, incomingOf, withheldFromOtherUser } from "./host.ts";
import type { Sent, ServerLink } from "./server.ts";
import type { Turn } from "./turn.ts";

/** The services and state that are shared by all messages from one MCP host. */
export interface StdioServices extends Services {
  readonly dispatcher: Dispatcher;
  readonly server: ServerLink;
  readonly host: HostFacts;
  readonly session: string;
}

/**
 * Handles one message from the host. It forwards the message, guards it as a write, or answers it in the server's
 * place, and records the result in the journal.
 */
export class StdioGuard extends Flow {
  private readonly services: StdioServices;
  private readonly turn: Turn;
  private readonly route: Route;
  /** Builds the gateway's responses. It is set once the message is known to be a tool call. */
  private answers: ToolAnswers | undefined;
  /** Set under `mode: observe`, where the message goes to the server before the gateway has read it. */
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

  protected sendRefusal(problem: Problem, disclosure: Disclosure, duplicate?: DuplicateRequest): Answered {
    const { kind, id } = this.turn.envelope;
    // A notification gets no response. A line that cannot be read gets one, because it may have been a request.
    const isAwaited = this.write || kind === "request" || /^invalid_|^body_too_deep$/.test(problem.reason);
    this.turn.answer(
      isAwaited
        ? (this.answers?.refusal(problem, disclosure, duplicate) ?? errorResponse(problem, id))
        : undefined,
    );
    return {};
  }

  protected sendReplay(replay: Replay): Answered | undefined {
    const text = this.answers?.replay(replay);
    if (!text) return undefined;
    this.turn.answer(text);
    return {};
  }

  protected origin(): RequestOrigin {
    const { caller } = identityOf(this.services.host, this.operation.route);
    return { startedAt: this.turn.startedAt, process: `stdio:${process.ppid}`, caller, resource: "/" };
  }

  private async serve(draining: boolean): Promise<void> {
    const { services, turn, route, delivery } = this;
    if (route.mode === "observe") this.sent = turn.forward();
    const dispatch = await this.read(route);
    if (dispatch.kind === "ignore") return;
    if (dispatch.kind === "respond") return turn.answer(dispatch.text);
    if (dispatch.kind === "pass") return this.pass(dispatch);
    this.operation = dispatch.kind === "write" ? dispatch.call.intent.operation : dispatch.operation;
    if (dispatch.kind === "allow") {
      const { text, summary } = await dispatch.answer();
      turn.answer(text);
      return this.end(summary);
    }
    this.answers = dispatch.kind === "write" ? dispatch.call.answers : dispatch.answers;
    if (dispatch.kind === "refuse") return this.withoutEngine(dispatch.problem);

    const { call } = dispatch;
    const observes = this.operation.route.mode !== "enforce";
    if (draining && !observes) return this.refuse(SHUTTING_DOWN);
    const relayed = observes ? this.relay() : undefined;
    const write = this.writeOf(call.intent, route, await this.rekeyings());
    this.begin(write, turn.startedAt);
    const transport = new StdioCall(call, this, turn, services.log);
    const asking = relayed ? undefined : { ask: transport.askerOf(services.server) };
    const run: RunEngine = async (execute) =>
      withheldFromOtherUser(await call.run(write, execute, delivery, asking), services.host);
    return relayed
      ? this.observe(run, () => transport.readRelayed(relayed))
      : this.enforce(run, (attempt) => transport.send(attempt));
  }

  private async read(route: Route, callerRule = route): Promise<Dispatch> {
    const { dispatcher, host, session, server } = this.services;
    const incoming = incomingOf(this.turn.line, route, host, session, server.name);
    const identify = (own: Route): Identity =>
      identityOf(host, callerRule === route ? own : { ...own, caller: callerRule.caller });
    return dispatcher.read({ ...incoming, identify }).catch((error: unknown) => {
      if (!(error instanceof ProblemError)) throw error;
      return { kind: "refuse", operation: this.operation, problem: error.problem };
    });
  }

  private writeOf(intent: Intent, { keyScheme }: SchemeSettings, rekeyings?: Rekeyings): Write {
    return writeOf(intent, { operation: "POST", arrivedAt: this.arrivedAt, keyScheme }, rekeyings);
  }

  private rekeyings(): Promise<Rekeyings> {
    const others = this.services.formerRoutes.routesOf("POST", "/", this.route);
    return rekeyingsOf(this.route, others, async (route, asFormerIdentity) => {
      const dispatch = await this.read(route, asFormerIdentity ? route : this.operation.route);
      return dispatch.kind === "write" ? this.writeOf(dispatch.call.intent, route) : undefined;
    });
  }

  private async pass({ onSend, watcher }: Passing): Promise<void> {
    const { turn } = this;
    turn.isPending = false;
    const sent = this.sent ?? turn.forward();
    const noted = onSend?.(turn);
    turn.onClose(() => sent.abort(CANCELLED));
    const [heard] = await Promise.all([sent.response, noted]);
    // No response came, because the client cancelled the request or the server has ended. The client needs no error: it
    // either expects no response, or is about to be disconnected.
    if ("sent" in heard) return turn.close();
    const response = watcher && new JsonDocument(heard);
    const learning = watcher?.learn(response, turn);
    if (watcher && watcher.route.mode !== "observe") await learning;
    turn.answer(watcher?.rewrite?.(response) ?? heard);
    await learning;
  }

  /** Sends the message to the server unguarded, and passes the response back to the host. */
  private async relay(): Promise<Uint8Array | Failure> {
    const heard = await (this.sent ?? this.turn.forward()).response;
    this.turn.answer("sent" in heard ? undefined : heard);
    return heard;
  }

  /**
   * Handles a message that the engine cannot judge, such as a malformed one: it is refused, or else passed on
   * unguarded.
   */
  private async withoutEngine(problem: Problem): Promise<void> {
    const summary = summaryIfSentAnyway(problem, this.operation.route);
    if (summary === undefined) return this.refuse(problem);
    const heard = await this.relay();
    return this.end({ ...summary, outcome: "sent" in heard ? outcomeOfFailure(heard).outcome : "applied" });
  }
}
