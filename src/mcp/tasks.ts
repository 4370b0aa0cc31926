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
import { errorIn, resultIn } from "./response.ts";

const INVALID_PARAMS = -32602;
const LOST: ToolFailure = { cause: "the server has lost its task" };

/** The attempt that began a task. This shape is stored. */
interface Origin {
  readonly key: string;
  /** The id of the call's claim. */
  readonly claim: string;
  readonly tool: string;
}

/** A call that begins a task is stored with its handle. What becomes of it shows in later requests about that task. */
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

  /** Undefined if no guarded call of this caller's began that task. */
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

  /** Notes what the response to one of the task's methods says. `isWanted` is false once the host has cancelled that request. */
  async learn(
    method: string,
    response: JsonDocument | undefined,
    recipient: Recipient,
    isWanted: () => boolean,
  ): Promise<void> {
    const { engine, origin, route } = this;
    const failure = failureOfTask(method, response, route);
    if (failure) await engine.failTask({ key: origin.key, claimId: origin.claim }, failure, route);
    const mark = failure ? "failed" : "answered";
    if (failure?.definite || (response && callResponseIn(method, response)))
      recipient.onDelivered(() => isWanted() && engine.mark(origin.claim, route, mark));
  }
}

/** Undefined unless the response to this method shows that the task has failed, was cancelled, or is lost. */
export function failureOfTask(
  method: string,
  response: JsonDocument | undefined,
  route: AnswerSettings,
): ToolFailure | undefined {
  if (response === undefined) return undefined;
  const result = resultIn(response);
  if (method === "tasks/get" && response.textAt("/error/code") === String(INVALID_PARAMS)) return LOST;
  // Since 2026-07-28 a cancellation is only acknowledged.
  if (result && (method === "tasks/cancel" || result.status === "cancelled"))
    return { cause: "its task was cancelled" };
  const outcome = callResponseIn(method, response);
  const failed = outcome
    ? resultIn(outcome)?.isError === true || !resultIn(outcome)
    : result?.status === "failed";
  return failed ? { cause: "its task failed", ...errorIn(outcome ?? response, route) } : undefined;
}

/** The response that the call itself would have had, if this one carries it. */
function callResponseIn(method: string, response: JsonDocument): JsonDocument | undefined {
  if (method === "tasks/result") return response;
  const { result, error } = resultIn(response) ?? {};
  return isRecord(result ?? error) ? new JsonDocument(valueAt(response.text, ["result"]) ?? "") : undefined;
}

function subjectOf(taskId: string, { tenant, caller }: Identity): string[] {
  return ["task", tenant, caller, taskId];
}
