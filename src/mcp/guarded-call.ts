import type { Prober } from "../engine/admission.ts";
import type { Delivery } from "../engine/delivery.ts";
import type { Execute, Verdict } from "../engine/engine.ts";
import type { Identity, Write } from "../engine/write.ts";
import type { Services } from "../flow/dependencies.ts";
import type { Intent } from "../flow/intent.ts";
import type { Problem } from "../flow/problem.ts";
import type { JsonDocument } from "../json/document.ts";
import { ToolAnswers } from "./answers.ts";
import type { Session } from "./client.ts";
import type { Hints, ListedTool } from "./hints.ts";
import type { LocalFailures } from "./local-failures.ts";
import type { ToolRequest } from "./message.ts";
import type { Ask } from "./probe.ts";
import { failureOfStored, probeByTool } from "./probe.ts";
import { errorIn, outcomeIn, resultIn, taskIn } from "./response.ts";
import type { Rounds } from "./rounds.ts";
import type { Running, RunningCalls } from "./running.ts";
import { runningOf } from "./running.ts";
import type { Tasks } from "./tasks.ts";

/** What the calls of one gateway share. */
export interface CallServices extends Pick<Services, "engine" | "log"> {
  readonly calls: RunningCalls;
  readonly tasks: Tasks;
}

/** What is known about a tool call before the engine judges it. */
export interface CallSetting {
  readonly call: ToolRequest;
  readonly tool: ListedTool | undefined;
  readonly hints: Hints;
  readonly session: Session;
  /**
   * If the call starts a task, the task is stored under this identity. A later `tasks/get` must compute the same
   * identity without knowing the tool. So the identity uses the endpoint's options and ignores the tool's.
   */
  readonly owner: Identity;
  readonly rounds: Rounds;
  readonly failures: LocalFailures;
}

/**
 * The functions with which the gateway sends its own requests, such as probes. They are not used under `mode: observe`.
 */
export interface Asking {
  readonly ask: Ask;
  /** Runs the route's probe if the probe is an HTTP request. A probe that is a tool call is sent with `ask` above. */
  readonly prober?: Prober;
}

/**
 * Takes one guarded tool call through the engine. It also stores the facts from the response that later requests need,
 * such as the id of a task that the call started.
 */
export class GuardedCall {
  readonly intent: Intent;
  readonly answers: ToolAnswers;
  readonly running: Running;
  private readonly services: CallServices;
  private readonly setting: CallSetting;
  private attempt: { readonly key: string; readonly claimId: string } | undefined;

  constructor(services: CallServices, intent: Intent, setting: CallSetting) {
    this.intent = intent;
    this.answers = new ToolAnswers(setting.call, intent, setting.tool);
    this.running = runningOf(setting.call, intent.operation.route);
    this.services = services;
    this.setting = setting;
  }

  /**
   * Runs the call through the engine. If the caller cancels the call meanwhile, the cancellation is recorded, and by
   * default it is not passed on to the server.
   */
  run<Value>(
    write: Write,
    execute: Execute<Value>,
    delivery: Delivery,
    asking: Asking | undefined,
  ): Promise<Verdict<Value>> {
    const { calls } = this.services;
    const { session } = this.setting;
    const { running } = this;
    const { route } = running;
    const noting: Execute<Value> = (attempt) => {
      const { key, claimId } = attempt;
      if (claimId !== undefined) {
        this.attempt = { key, claimId };
        calls.claimed(session, running, claimId);
        delivery.awaits(claimId, route);
      }
      return execute(attempt);
    };
    if (route.mode === "observe") return this.judge(write, noting, undefined);
    const wasCancelled = (): Promise<boolean> => calls.wasCancelled(session, running);
    delivery.cancelled = wasCancelled;
    return calls.shield(session, running, () => this.judge(write, noting, asking));
  }

  /**
   * Stores what later requests will need from a tool call's response. If this returns a problem, the caller gets that
   * problem in place of the response.
   */
  async learn(response: JsonDocument | undefined): Promise<Problem | undefined> {
    const { call, tool, owner, rounds, failures } = this.setting;
    const { attempt } = this;
    const { route } = this.running;
    const result = resultIn(response);
    // If the server asks for more input, the inputs given so far are stored for the next round.
    if (result?.resultType === "input_required" && typeof result.requestState === "string")
      return rounds.continueUnder(result.requestState);
    const { taskId } = taskIn(result) ?? {};
    const { says } = outcomeIn(response, call.tool);
    if (typeof taskId === "string") {
      // The server has started a task, so the gateway stores which write the task belongs to.
      if (attempt)
        await this.services.tasks.begin(
          taskId,
          owner,
          { key: attempt.key, claim: attempt.claimId, tool: call.tool },
          route,
        );
    } else if (says === "done" && !tool?.readOnly) await failures.succeeded(call.tool);
    else if (
      says === "failed" &&
      attempt &&
      tool?.closedWorld &&
      response &&
      errorIn(response, route).definite
    )
      // Another tool may fix the cause of this failure, for example by creating a missing folder. The failure is
      // recorded so that a retry can be allowed once another tool has succeeded.
      await failures.failed({ tool: call.tool, claim: attempt.claimId });
    return undefined;
  }

  /**
   * Runs the call through the engine. The call may duplicate an earlier write that is stored as applied, but whose task
   * has since failed. In that case the write is changed to unknown, and the engine decides again.
   */
  private async judge<Value>(
    write: Write,
    execute: Execute<Value>,
    asking: Asking | undefined,
  ): Promise<Verdict<Value>> {
    const { engine, log } = this.services;
    const { intent } = this;
    const { route } = intent.operation;
    const prober: Prober | undefined =
      asking && route.probe?.tool && intent.content.probeParams
        ? (first) => probeByTool(asking.ask, this.setting.hints, intent, first, log)
        : asking?.prober;
    const verdict = await engine.run(write, execute, prober);
    if (!asking || !("first" in verdict) || verdict.first.record.state !== "applied") return verdict;
    if (verdict.by === "similar" || (verdict.answered && verdict.kind !== "replay")) return verdict;
    const { key, record } = verdict.first;
    const stored = this.answers.stored(verdict.first);
    // A call that starts a task is stored as applied at once, but the task may fail later. So the server is asked for
    // the task's status.
    const failure = stored && (await failureOfStored(asking.ask, stored, route));
    if (!failure) return verdict;
    // If the caller has already received the task's result, the reported failure only means that the server has since
    // forgotten the task. A replay would hand out a useless task id, so the call is refused as a duplicate.
    if (verdict.answered) return { ...verdict, kind: "self_duplicate" };
    const isStored = await engine.failTask({ key, claimId: record.claimId }, failure, route);
    return isStored ? engine.run(write, execute, prober) : { kind: "store_unavailable", suspect: true };
  }
}
