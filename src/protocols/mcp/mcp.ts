import { type Route, routeOfTool } from "../../config/routes.ts";
import { goesOnWithoutStore } from "../../core/policy.ts";
import { digest } from "../../core/write.ts";
import type { Log } from "../../journal/log.ts";
import type { JsonDocument } from "../../json/document.ts";
import { normalizeResource } from "../../key/resource.ts";
import { type Channel, onLeave, type Request } from "../../message/channel.ts";
import { REFUSALS } from "../../message/explain.ts";
import { HeaderList } from "../../message/header-list.ts";
import { type Problem, Refusal } from "../../message/problems.ts";
import { bounded, invalidRequest } from "../body.ts";
import { type Body, unlessRefused } from "../inspect/content.ts";
import {
  type AttemptName,
  type Cache,
  type Codec,
  type Identify,
  type Operation,
  PASS,
  PASS_AS_READ,
  type Parsed,
  type ParsedAllow,
  type Pass,
  type Protocol,
  refused,
} from "../protocol.ts";
import { offersAllow } from "./allow.ts";
import { JSON_RPC, ToolCodec, textResult } from "./codec.ts";
import { outcomeIn, resultIn, taskIn } from "./evidence.ts";
import { hashOf } from "./gist.ts";
import { type CallInspection, inspectMcp, type McpInspection } from "./inspect.ts";
import type { Ledger } from "./ledger.ts";
import { ToolLists } from "./listing.ts";
import { Mending } from "./mending.ts";
import type { ToolCall } from "./message.ts";
import { Rounds } from "./rounds.ts";
import { RunningCalls, runningOf, type Session } from "./running.ts";
import { Tasks } from "./tasks.ts";
import { watching } from "./watch.ts";
import { ALLOW_ANSWERS, ALLOW_TOOL } from "./wording.ts";

/** MCP, over any transport: a `tools/call` is a write, and all else passes. */
export class Mcp implements Protocol {
  readonly onlyWrites = false;
  private readonly cache: Cache;
  private readonly lists: ToolLists;
  private readonly running: RunningCalls;
  private readonly ledger: Ledger;
  private readonly tasks: Tasks;

  constructor(cache: Cache, ledger: Ledger, log: Log) {
    this.cache = cache;
    this.ledger = ledger;
    this.lists = new ToolLists(cache, log);
    this.running = new RunningCalls(cache, ledger);
    this.tasks = new Tasks(cache, ledger);
  }

  codecFor(): Codec {
    return JSON_RPC;
  }

  resume(request: Request, channel: Channel): Promise<void> | undefined {
    return this.running.resume(request, channel);
  }

  async parse(request: Request, body: Body, identify: Identify): Promise<Parsed> {
    if (request.method === "DELETE") return this.endSession(request);
    const found = await body.inspect(inspectMcp, request);
    switch (found.is) {
      case "call":
        return this.toolCall(request, body, found, identify);
      case "batch":
        return this.batch(request, found.tools, identify);
      case "list":
        return this.lists.pass(request, found.id, identify);
      case "task":
        return this.aboutTask(request, found, identify);
      case "cancellation":
        return this.cancellation(request, found.id, identify);
      case "decline":
        this.running.decline(await sessionOf(request, identify));
        return PASS_AS_READ;
      default:
        return found.is === "other message" ? PASS_AS_READ : PASS;
    }
  }

  private async toolCall(
    request: Request,
    body: Body,
    found: CallInspection,
    identify: Identify,
  ): Promise<Parsed> {
    const { call } = found;
    const route = routeOfTool(request.route, call.tool);
    const name = bounded(call.tool);
    const operation: Operation = {
      name,
      route,
      codec: new ToolCodec(request, route, call),
      arguments: found.arguments,
    };
    try {
      if (call.tool === ALLOW_TOOL && offersAllow(request.route)) {
        const codec = new ToolCodec(request, route, call);
        const answer: ParsedAllow["answer"] = (result) =>
          codec.respond(textResult(ALLOW_ANSWERS[result], result !== "allowed"));
        return {
          kind: "allow",
          operation,
          identity: await identify(route),
          ticket: found.ticket ?? "",
          answer,
        };
      }
      if (route.mode === "off") return { kind: "pass", route };
      const hints = await this.lists.hintsFor(request, identify);
      const listed = await hints.of(call.tool);
      const session = await sessionOf(request, identify);
      const owner = await identify(request.route);
      const sessionKey = digest([owner.tenant, owner.caller, normalizeResource(request.target), session.id]);
      const mending = new Mending(this.cache, this.ledger, request.route, sessionKey);
      if (listed?.marked && !isNamed(request, call.tool))
        return listed.readOnly ? { kind: "pass", route } : passIdempotent(route, call, sessionKey, mending);
      // The store has failed once, and the caller is not kept waiting for it to fail again.
      if (!listed && !goesOnWithoutStore(route)) throw new Refusal(REFUSALS.store_unavailable);

      const content = unlessRefused(found.content);
      const identity = await identify(route);
      const rounds = new Rounds(this.cache, route, content, identity);
      const known = { rounds: await rounds.inputsOf(found), parameters: listed?.parameters };
      const { content: whole, gist } = (await body.inspect(inspectMcp, request, known)) as CallInspection;
      const print = await rounds.key(unlessRefused(whole).print);
      const running = runningOf(call, route);
      let attempt: AttemptName | undefined;

      const learn = async (response: JsonDocument | undefined): Promise<Problem | undefined> => {
        const result = resultIn(response);
        if (result?.resultType === "input_required" && typeof result.requestState === "string")
          return rounds.continueUnder(result.requestState);
        const { taskId } = taskIn(result) ?? {};
        const { says } = outcomeIn(response, call.tool);
        if (typeof taskId === "string") {
          if (attempt) await this.tasks.begin(taskId, owner, { ...attempt, tool: call.tool }, route);
        } else if (says === "done" && !listed?.readOnly) await mending.succeeded(call.tool);
        else if (says === "failed" && attempt && listed?.closedWorld)
          await mending.failed({ tool: call.tool, claim: attempt.claim });
        return undefined;
      };
      return {
        kind: "write",
        operation: {
          ...operation,
          codec: new ToolCodec(request, route, call, { tool: listed, hints, running, learn }),
        },
        identity,
        content: { ...content, print },
        action: name,
        call: {
          session: sessionKey,
          gist: gist?.key,
          call: { server: serverOf(request), dispatch: dispatchOf(request, call), wording: gist?.wording },
        },
        onClaim: (claimed) => {
          attempt = claimed;
          this.running.claimed(session, running, claimed.claim);
        },
        // Since 2026-07-28, that is how a call is cancelled over HTTP.
        stopsByHangingUp: call.wantsResultType,
        ...(route.mode !== "observe" && this.running.shield(session, route, running)),
      };
    } catch (error) {
      return refused(operation, error);
    }
  }

  /** Passes a request about a task, and notes what its response says of the call that began the task. */
  private async aboutTask(
    request: Request,
    { id, method, taskId }: McpInspection & { is: "task" },
    identify: Identify,
  ): Promise<Parsed> {
    const task = await this.tasks.of(taskId, await identify(request.route), request.route);
    if (task === undefined) return PASS_AS_READ;
    const session = await sessionOf(request, identify);
    const running = { ...runningOf({ id, declines: false }, task.route, true), claim: task.origin.claim };
    const onSend = (channel: Channel): void => {
      if (method !== "tasks/result") return;
      channel.reply.onClose(this.running.add(session, running));
      onLeave(channel, () => this.running.giveUp(running));
    };
    const relay = watching(task.route, id, {
      learn: (response, reply) => task.learn(method, response, reply, () => !running.cancelled),
    });
    return { ...PASS_AS_READ, onSend, relay };
  }

  /** MCP has had no batches since 2025-06-18, but servers still take them, and would run a call unguarded. */
  private async batch(request: Request, tools: readonly string[], identify: Identify): Promise<Parsed> {
    const { route } = request;
    for (const tool of tools) {
      // Unless the whole route only observes, a refusal would be real.
      if (routeOfTool(route, tool).mode !== route.mode) continue;
      if (!isNamed(request, tool) && (await (await this.lists.hintsFor(request, identify)).of(tool))?.marked)
        continue;
      const detail = "A tools/call in a batch cannot be guarded, so nothing was sent. Send it on its own.";
      return refused({ name: bounded(tool), route, codec: JSON_RPC }, invalidRequest(detail));
    }
    return PASS;
  }

  private async cancellation(request: Request, id: string, identify: Identify): Promise<Parsed> {
    const { route } = request;
    if (
      route.mode === "observe" ||
      !(await this.running.cancel(await sessionOf(request, identify), route, id))
    )
      return PASS;
    // A receiver may ignore the cancellation of a request that cannot be cancelled.
    const headers = new HeaderList(["Content-Length", "0", "Write-Cancellation", "ignored"]);
    return { kind: "respond", response: { status: 202, headers, body: new Uint8Array() } };
  }

  private async endSession(request: Request): Promise<Parsed> {
    await this.running.endSession(request.headers.get("mcp-session-id") ?? "");
    return { kind: "pass", outlivesCaller: true };
  }
}

async function sessionOf({ headers, route, session }: Request, identify: Identify): Promise<Session> {
  const named = headers.get("mcp-session-id");
  if (named) return { id: named, isShared: true };
  const { tenant, caller } = await identify(route);
  return { id: `\n${session ?? tenant + caller}`, isShared: false };
}

function isNamed({ route }: Request, tool: string): boolean {
  return route.toolRoutes?.named.has(tool) === true;
}

/** A tool that is marked idempotent is not guarded, but may change something. */
function passIdempotent(route: Route, { id, tool }: ToolCall, session: string, mending: Mending): Pass {
  const learn = async (response: JsonDocument | undefined): Promise<void> => {
    if (outcomeIn(response, tool).says === "done") await mending.succeeded(tool);
  };
  return { kind: "pass", route, changesSession: session, relay: watching(route, id, { learn }) };
}

function serverOf({ server, route }: Request): string {
  return server ?? route.api ?? route.upstream.host;
}

/** An SDK counts its JSON-RPC ids up from the same start. So where there are no sessions, an equal id shows another process. */
function dispatchOf({ headers, session }: Request, { id }: ToolCall): string | undefined {
  const isSessionless = session === undefined && !headers.get("mcp-session-id");
  return isSessionless && headers.get("mcp-protocol-version") ? hashOf(id) : undefined;
}
