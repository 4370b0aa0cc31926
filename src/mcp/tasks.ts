import type { AnswerSettings } from "../config/route.ts";
import { type Route, routeOfTool } from "../config/route.ts";
import type { Recipient } from "../engine/delivery.ts";
import type { Engine } from "../engine/engine.ts";
import type { Notes } from "../engine/notes.ts";
import { flightLimit } from "../engine/policy.ts";
import type { ToolFailure } from "../engine/record.ts";
import type { Identity } from "../engine/write.ts";
import { isRecord, JsonDocument } from "../json/document.ts";
import { valueAt } from "../json/text.ts";
import { INVALID_PARAMS } from "./error-codes.ts";
import { errorIn, resultIn } from "./response.ts";

const LOST: ToolFailure = { cause: "the server has lost its task" };

/** The attempt that began a task. This shape is stored, so its member names must not change. */
interface Origin {
  readonly key: string;
  /** The id of the call's claim. */
  readonly claim: string;
  readonly tool: string;
}

/**
 * Remembers which guarded call began each MCP task. A task is work that a server finishes later: it answers the call
 * with only a task id. So the gateway learns how the write ended from the responses to later requests about the task,
 * such as `tasks/get`.
 */
export class Tasks {
  private readonly notes: Notes;
  private readonly engine: Engine;

  constructor(notes: Notes, engine: Engine) {
    this.notes = notes;
    this.engine = engine;
  }

  async begin(taskId: string, owner: Identity, origin: Origin, route: Route): Promise<void> {
    await this.notes.write(subjectOf(taskId, owner), origin, flightLimit(route) + route.unknownWindow);
  }

  /** Returns the task with this id, if this caller started it with a guarded tool call. Otherwise returns undefined. */
  async of(taskId: string, owner: Identity, route: Route): Promise<Task | undefined> {
    const origin = (await this.notes.read(subjectOf(taskId, owner)))?.value as Origin | undefined;
    return origin && new Task(this.engine, origin, routeOfTool(route, origin.tool));
  }
}

export class Task {
  readonly route: Route;
  readonly origin: Origin;
  private readonly engine: Engine;

  constructor(engine: Engine, origin: Origin, route: Route) {
    this.engine = engine;
    this.origin = origin;
    this.route = route;
  }

  /**
   * Records what a response to `tasks/get`, `tasks/result` or `tasks/cancel` says about the tool call that began the
   * task. `isWanted` returns false once the host has cancelled its request for this response.
   */
  async learn(
    method: string,
    response: JsonDocument | undefined,
    recipient: Recipient,
    isWanted: () => boolean,
  ): Promise<void> {
    const { engine, origin, route } = this;
    const failure = failureOfTask(method, response, route);
    // A failure is stored at once, whether or not the response reaches the host.
    if (failure) await engine.failTask({ key: origin.key, claimId: origin.claim }, failure, route);
    const mark = failure ? "failed" : "answered";
    // This response may carry the task's final result or error. If so, the tool call that began the task is marked as
    // answered or failed, but only once the response has reached the host.
    if (failure?.definite || (response && callResponseIn(method, response)))
      recipient.onDelivered(() => isWanted() && engine.mark(origin.claim, route, mark));
  }
}

/**
 * Returns a failure if the response shows that the task has failed, was cancelled, or is no longer known to the server.
 * Otherwise returns undefined.
 */
export function failureOfTask(
  method: string,
  response: JsonDocument | undefined,
  route: AnswerSettings,
): ToolFailure | undefined {
  if (response === undefined) return undefined;
  const result = resultIn(response);
  if (method === "tasks/get" && response.textAt("/error/code") === String(INVALID_PARAMS)) return LOST;
  // From protocol version 2026-07-28 on, the result of `tasks/cancel` is only an acknowledgement, with no status to
  // check. So any result of `tasks/cancel` is taken to mean that the task is cancelled.
  if (result && (method === "tasks/cancel" || result.status === "cancelled"))
    return { cause: "its task was cancelled" };
  const outcome = callResponseIn(method, response);
  const failed = outcome
    ? resultIn(outcome)?.isError === true || !resultIn(outcome)
    : result?.status === "failed";
  return failed ? { cause: "its task failed", ...errorIn(outcome ?? response, route) } : undefined;
}

/**
 * Extracts the tool's final result or error from a response about a task, and returns it as a `tools/call` response.
 * Returns undefined if the response holds neither.
 */
function callResponseIn(method: string, response: JsonDocument): JsonDocument | undefined {
  if (method === "tasks/result") return response;
  const { result, error } = resultIn(response) ?? {};
  return isRecord(result ?? error) ? new JsonDocument(valueAt(response.text, ["result"]) ?? "") : undefined;
}

function subjectOf(taskId: string, { tenant, caller }: Identity): string[] {
  return ["task", tenant, caller, taskId];
}
