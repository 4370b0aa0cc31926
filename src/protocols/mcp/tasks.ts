import { type Route, routeOfTool } from "../../config/routes.ts";
import { flightLimit } from "../../core/policy.ts";
import type { Identity } from "../../core/write.ts";
import { isRecord, JsonDocument } from "../../json/document.ts";
import { valueAt } from "../../json/text.ts";
import type { Reply } from "../../message/channel.ts";
import type { AttemptName, Cache } from "../protocol.ts";
import { errorForOwner, resultIn, type ToolFailure } from "./evidence.ts";
import type { Ledger } from "./ledger.ts";

const INVALID_PARAMS = -32602;
const LOST: ToolFailure = { cause: "the server has lost its task" };

/** The call that began a task. This shape is stored. */
interface Origin extends AttemptName {
  readonly tool: string;
}

/** A call that begins a task is stored with its handle. What becomes of it shows in later requests about that task. */
export class Tasks {
  private readonly cache: Cache;
  private readonly ledger: Ledger;

  constructor(cache: Cache, ledger: Ledger) {
    this.cache = cache;
    this.ledger = ledger;
  }

  async begin(taskId: string, owner: Identity, origin: Origin, route: Route): Promise<void> {
    await this.cache.write(subjectOf(taskId, owner), origin, flightLimit(route) + route.unknownWindow);
  }

  /** Undefined if no guarded call of this caller's began that task. */
  async of(taskId: string, owner: Identity, route: Route): Promise<Task | undefined> {
    const origin = (await this.cache.read(subjectOf(taskId, owner)))?.value as Origin | undefined;
    return origin && new Task(this.ledger, origin, routeOfTool(route, origin.tool));
  }
}

export class Task {
  readonly route: Route;
  readonly origin: Origin;
  private readonly ledger: Ledger;

  constructor(ledger: Ledger, origin: Origin, route: Route) {
    this.ledger = ledger;
    this.origin = origin;
    this.route = route;
  }

  /** Notes what the response to one of the task's methods says. `isWanted` is false once the host has cancelled that request. */
  async learn(
    method: string,
    response: JsonDocument | undefined,
    reply: Reply,
    isWanted: () => boolean,
  ): Promise<void> {
    const { ledger, origin, route } = this;
    const failure = failureOfTask(method, response, route);
    if (failure) await ledger.failTask(origin, failure, route);
    else if (response && outcomeIn(method, response))
      reply.onDelivered(() => isWanted() && ledger.mark(origin.claim, route, "answered"));
  }
}

/** Undefined unless the response to this method shows that the task has failed, was cancelled, or is lost. */
export function failureOfTask(
  method: string,
  response: JsonDocument | undefined,
  route: Route,
): ToolFailure | undefined {
  if (response === undefined) return undefined;
  const result = resultIn(response);
  if (method === "tasks/get" && response.textAt("/error/code") === String(INVALID_PARAMS)) return LOST;
  // Since 2026-07-28 a cancellation is only acknowledged.
  if (result && (method === "tasks/cancel" || result.status === "cancelled"))
    return { cause: "its task was cancelled" };
  const outcome = outcomeIn(method, response);
  const failed = outcome
    ? resultIn(outcome)?.isError === true || !resultIn(outcome)
    : result?.status === "failed";
  return failed ? { cause: "its task failed", error: errorForOwner(outcome ?? response, route) } : undefined;
}

/** The response that the call itself would have had, if this one carries it. */
function outcomeIn(method: string, response: JsonDocument): JsonDocument | undefined {
  if (method === "tasks/result") return response;
  const { result, error } = resultIn(response) ?? {};
  return isRecord(result ?? error) ? new JsonDocument(valueAt(response.text, ["result"]) ?? "") : undefined;
}

function subjectOf(taskId: string, { tenant, caller }: Identity): string[] {
  return ["task", tenant, caller, taskId];
}
