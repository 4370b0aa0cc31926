import { randomUUID } from "node:crypto";
import type { Route } from "../config/route.ts";
import { routeOfTool } from "../config/route.ts";
import type { Recipient } from "../engine/delivery.ts";
import { onAbandon } from "../engine/delivery.ts";
import type { Engine } from "../engine/engine.ts";
import type { Notes } from "../engine/notes.ts";
import { goesOnWithoutStore } from "../engine/policy.ts";
import { unlessProblem } from "../flow/content.ts";
import type { Services } from "../flow/dependencies.ts";
import { REFUSALS } from "../flow/explain.ts";
import type { Operation } from "../flow/intent.ts";
import { bounded } from "../flow/payload.ts";
import type { Problem } from "../flow/problem.ts";
import { ProblemError } from "../flow/problem.ts";
import type { Summary } from "../flow/summary.ts";
import type { Log } from "../journal/log.ts";
import type { JsonDocument } from "../json/document.ts";
import { digest } from "../util/digest.ts";
import { offersAllow, redeem } from "./allow.ts";
import { ToolAnswers } from "./answers.ts";
import type { Incoming, Passing, Watcher } from "./client.ts";
import type { CallServices } from "./guarded-call.ts";
import { GuardedCall } from "./guarded-call.ts";
import type { CallInspection, LikenessKeys, McpInspection } from "./inspect.ts";
import { ToolLists } from "./listing.ts";
import { LocalFailures } from "./local-failures.ts";
import { responseOfRefusalTask } from "./refusal-task.ts";
import { outcomeIn } from "./response.ts";
import { Rounds } from "./rounds.ts";
import { RunningCalls, runningOf } from "./running.ts";
import { Tasks } from "./tasks.ts";
import { readsByName } from "./tool-names.ts";
import { ALLOW_TOOL } from "./wording.ts";

/** What the gateway does with one message from a client. */
export type Dispatch =
  | Passing
  /**
   * The message asks about a task that the gateway made up to carry a refusal. The server has never heard of that task,
   * so the gateway answers with `text`.
   */
  | { readonly kind: "respond"; readonly text: string }
  /**
   * The message cancels a guarded tool call. The gateway drops the message, because the server would stop the call
   * without saying whether the write was applied.
   */
  | { readonly kind: "ignore" }
  /**
   * The gateway refuses the message. If the message is a single tool call, `answers` is set, and builds the response to
   * that call.
   */
  | {
      readonly kind: "refuse";
      readonly operation: Operation;
      readonly problem: Problem;
      readonly answers?: ToolAnswers;
    }
  /**
   * The message calls the gateway's own tool, `writegate_allow`. `answer` redeems the ticket and builds the response.
   */
  | {
      readonly kind: "allow";
      readonly operation: Operation;
      answer(): Promise<{ text: string; summary: Summary }>;
    }
  | { readonly kind: "write"; readonly call: GuardedCall };

const PASSING: Passing = { kind: "pass" };
const READING: Passing = { kind: "pass", reads: true };

/** Decides how each message from a client is handled, over stdio and HTTP alike. Only a `tools/call` can be a write. */
export class Dispatcher implements CallServices {
  readonly engine: Engine;
  readonly log: Log;
  readonly calls: RunningCalls;
  readonly tasks: Tasks;
  private readonly notes: Notes;
  private readonly lists: ToolLists;
  private readonly gateway = randomUUID().slice(0, 8);

  constructor({ engine, notes, log }: Pick<Services, "engine" | "notes" | "log">) {
    this.engine = engine;
    this.log = log;
    this.calls = new RunningCalls(notes, engine);
    this.tasks = new Tasks(notes, engine);
    this.notes = notes;
    this.lists = new ToolLists(notes, log);
  }

  /**
   * Decides how one message is handled. Throws a ProblemError if the message cannot be read, or if its caller cannot be
   * verified.
   */
  async read(message: Incoming): Promise<Dispatch> {
    const found = await message.inspect();
    switch (found.is) {
      case "call":
        return this.toolCall(message, found);
      case "batch":
        return this.batch(message, found.tools);
      case "list":
        return { kind: "pass", watcher: this.lists.watcherOf(message, found.id) };
      case "task":
        return this.aboutTask(message, found);
      case "cancellation":
        return this.cancellation(message, found.id);
      case "decline":
        this.calls.decline(await message.session());
        return READING;
      default:
        return found.is === "other message" ? READING : PASSING;
    }
  }

  private async toolCall(message: Incoming, found: CallInspection): Promise<Dispatch> {
    const { call, ticket = "" } = found;
    const route = routeOfTool(message.route, call.tool);
    const operation = { name: bounded(call.tool), route, arguments: found.arguments };
    const answers = new ToolAnswers(call);
    try {
      if (call.tool !== ALLOW_TOOL || !offersAllow(message.route))
        return route.mode === "off"
          ? this.switchedOff(message, call.tool, route)
          : await this.serversTool(message, found, operation);
      const { caller } = await message.identify(route);
      return {
        kind: "allow",
        operation,
        answer: () => redeem(this.engine, message.route, ticket, caller, answers),
      };
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error;
      return { kind: "refuse", operation, problem: error.problem, answers };
    }
  }

  /** Forwards a call to a tool with `mode: off`. */
  private switchedOff(message: Incoming, name: string, route: Route): Passing {
    if (message.route.mode === "off" || readsByName(name)) return { kind: "pass", route };
    // Even an unguarded write is recorded as the caller's latest write. If the caller then repeats an earlier guarded
    // call, the write in between makes it more likely that the repeat is intended.
    const onSend = async (): Promise<void> => {
      try {
        const tool = await (await this.lists.hintsFor(message)).of(name);
        if (tool && !tool.readOnly) await this.engine.noteCall(await agentOf(message), route);
      } catch (error) {
        // The caller could not be identified, so the call is not recorded. It still goes to the server, because this
        // tool is not guarded.
        if (!(error instanceof ProblemError)) throw error;
      }
    };
    return { kind: "pass", route, onSend };
  }

  private async serversTool(
    message: Incoming,
    found: CallInspection,
    operation: Operation,
  ): Promise<Dispatch> {
    const { call } = found;
    const { route, name } = operation;
    const hints = await this.lists.hintsFor(message);
    const tool = await hints.of(call.tool);
    const agent = await agentOf(message);
    const failures = new LocalFailures(this.notes, this.engine, message.route, agent);
    const hasOwnOptions = isNamed(message.route, call.tool);
    const mayWrite = hasOwnOptions || !route.stopsNextRepeat || !readsByName(call.tool);
    if (tool?.marked && !hasOwnOptions) {
      if (tool.readOnly) return { kind: "pass", route };
      // A call to an idempotent tool is not guarded, but the gateway notes whether it succeeds. For example, once
      // `create_directory` has succeeded, an earlier `write_file` that failed for lack of a folder may be retried.
      const learn = async (response: JsonDocument | undefined): Promise<void> => {
        if (outcomeIn(response, call.tool).says === "done") await failures.succeeded(call.tool);
      };
      const onSend = mayWrite ? () => this.engine.noteCall(agent, route) : undefined;
      return { kind: "pass", route, onSend, watcher: { id: call.id, route, learn } };
    }
    // `tool` is undefined only if the store failed during the lookup above. The call is refused now, so that the caller
    // does not have to wait for a second store failure.
    if (!tool && !goesOnWithoutStore(route)) throw new ProblemError(REFUSALS.store_unavailable);

    const content = unlessProblem(found.content);
    const identity = await message.identify(route);
    const rounds = new Rounds(this.notes, route, content, identity);
    const known = { rounds: await rounds.inputsOf(found), parameters: tool?.parameters };
    const { content: whole, likeness } = (await message.inspect(known)) as CallInspection;
    const print = await rounds.key(unlessProblem(whole).print);
    const { alike, similar, wording } = likeness as LikenessKeys;
    const facts = {
      server: message.server,
      gateway: this.gateway,
      user: message.user ?? "",
      alike: digest([identity.tenant, identity.caller, "alike", alike]),
      wording,
    };
    const intent = {
      operation,
      identity,
      content: { ...content, print },
      action: name,
      call: { facts, similar, agent, mayWrite },
    };
    const session = await message.session();
    const owner = await message.identify(message.route);
    return {
      kind: "write",
      call: new GuardedCall(this, intent, { call, tool, hints, session, owner, rounds, failures }),
    };
  }

  /** Handles a request about a task, such as `tasks/get`. */
  private async aboutTask(
    message: Incoming,
    { id, method, taskId }: McpInspection & { is: "task" },
  ): Promise<Dispatch> {
    const text = message.route.mode === "observe" ? undefined : responseOfRefusalTask(id, method, taskId);
    if (text !== undefined) return { kind: "respond", text };
    const task = await this.tasks.of(taskId, await message.identify(message.route), message.route);
    if (task === undefined) return READING;
    const session = await message.session();
    const running = { ...runningOf({ id, declines: false }, task.route, true), claimId: task.origin.claim };
    const onSend = (recipient: Recipient): void => {
      if (method !== "tasks/result") return;
      recipient.onClose(this.calls.add(session, running));
      onAbandon(recipient, () => this.calls.giveUp(running));
    };
    // A guarded call began this task, so the gateway stores whether the task failed and whether the caller has received
    // its result.
    const learn: Watcher["learn"] = (response, recipient) =>
      task.learn(method, response, recipient, () => !running.cancelled);
    return { ...READING, onSend, watcher: { id, route: task.route, learn } };
  }

  /**
   * Refuses a JSON-RPC batch that holds a guarded call. Protocol version 2025-06-18 removed batches from MCP, but
   * servers still accept them, and would run the call unguarded.
   */
  private async batch(message: Incoming, tools: readonly string[]): Promise<Dispatch> {
    const { route } = message;
    for (const tool of tools) {
      // Only a tool in `enforce` mode is barred from a batch. `route.mode` is the strictest mode of any tool, so a tool
      // with a different mode cannot be in `enforce` mode.
      if (routeOfTool(route, tool).mode !== route.mode) continue;
      if (!isNamed(route, tool) && (await (await this.lists.hintsFor(message)).of(tool))?.marked) continue;
      const detail = "A tools/call in a batch cannot be guarded, so nothing was sent. Send it on its own.";
      return {
        kind: "refuse",
        operation: { name: bounded(tool), route },
        problem: { reason: "invalid_request", detail },
      };
    }
    return PASSING;
  }

  /**
   * Withholds the cancellation of a guarded call from the server, so that the call runs on to a known outcome. MCP
   * allows a cancellation to be ignored if its request cannot be cancelled.
   */
  private async cancellation(message: Incoming, id: string): Promise<Dispatch> {
    const { route } = message;
    const isHeldBack =
      route.mode !== "observe" && (await this.calls.cancel(await message.session(), route, id));
    return isHeldBack ? { kind: "ignore" } : PASSING;
  }
}

/** Returns the "agent": a hash that identifies one caller of one MCP server, across all sessions and tools. */
async function agentOf(message: Incoming): Promise<string> {
  // Each tool may have its own `caller` option, but the hash must be the same for all tools. So the caller is
  // identified with the options of the whole MCP endpoint (`message.route`).
  const { tenant, caller } = await message.identify(message.route);
  return digest([tenant, caller, message.resource]);
}

function isNamed(route: Route, tool: string): boolean {
  return route.toolRoutes?.named.has(tool) === true;
}
