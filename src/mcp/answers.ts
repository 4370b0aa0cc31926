import type { Outcome } from "../engine/outcome.ts";
import type { Disclosure } from "../engine/rules/disclose.ts";
import type { StoredWrite } from "../engine/rules/snapshot.ts";
import { ticketFor } from "../engine/rules/tickets.ts";
import type { Dialect } from "../flow/explain.ts";
import type { DuplicateRequest, Replay } from "../flow/flow.ts";
import type { Intent } from "../flow/intent.ts";
import type { Problem } from "../flow/problem.ts";
import { open } from "../flow/seal.ts";
import { JsonDocument } from "../json/document.ts";
import type { RawMembers } from "../json/text.ts";
import { itemsOf, objectOf, present, valueAt, withMembers } from "../json/text.ts";
import { INVALID_REQUEST, PARSE_ERROR } from "./error-codes.ts";
import type { ListedTool } from "./hints.ts";
import { differences } from "./likeness.ts";
import type { ToolRequest } from "./message.ts";
import { REQUEST_ID_META } from "./message.ts";
import { asRefusalTask } from "./refusal-task.ts";
import { excerptOf, resultIn, taskIn } from "./response.ts";
import type { FirstCall } from "./wording.ts";
import { adviceFor, alreadyDone, doneWithoutResult, similarCall } from "./wording.ts";

// Builds the responses that the gateway gives in the server's place. They are JSON text, so that no number is rounded.

/** The member that is added to `structuredContent` to tell the model that a result is a replay. */
const NOTICE = "writegate_notice";

/**
 * The advice that a refusal gives an MCP caller who really wants to make the same write again. It mentions no header,
 * because a model cannot set one.
 */
export const MCP: Dialect = { newId: "send a new request id", insist: "" };

/** Returns a refusal as a JSON-RPC error. This is for a message that is not known to be a tool call. */
export function errorResponse({ reason, detail, retryable = false }: Problem, id = "null"): string {
  const code = reason === "invalid_json" ? PARSE_ERROR : INVALID_REQUEST;
  const error = {
    code,
    message: detail,
    data: { "writegate/reason": reason, "writegate/retryable": retryable },
  };
  return `{"jsonrpc":"2.0","id":${id},"error":${JSON.stringify(error)}}`;
}

/**
 * Builds the responses to one tool call. Even a refusal is a tool result, because a JSON-RPC error would reach only the
 * host application, and not the model.
 */
export class ToolAnswers {
  readonly call: ToolRequest;
  /** `intent` and `tool` are set only if the call has been found to be a write. */
  private readonly intent: Intent | undefined;
  private readonly tool: ListedTool | undefined;

  constructor(call: ToolRequest, intent?: Intent, tool?: ListedTool) {
    this.call = call;
    this.intent = intent;
    this.tool = tool;
  }

  /** Returns the server's response with the minted request id added to `_meta`, or undefined if it needs no change. */
  withMintedId(response: JsonDocument | undefined, requestId: string, outcome: Outcome): string | undefined {
    if (outcome === "not-applied" || !response || !resultIn(response)) return undefined;
    const result = withMeta(valueAt(response.text, ["result"]), {
      [REQUEST_ID_META]: JSON.stringify(requestId),
    });
    return withMembers(response.text, { result });
  }

  /**
   * Returns the stored result as the response to this call, or undefined if it cannot be given in the form that the
   * client expects.
   */
  replay(replay: Replay): string | undefined {
    const { verdict, record, mintedId } = replay;
    const { wantsTask, wantsResultType } = this.call;
    const ticket = verdict.by === "content" ? this.ticketOf(replay) : undefined;
    const marks = {
      "writegate/replayed": "true",
      "writegate/ticket": JSON.stringify(ticket),
      [REQUEST_ID_META]: JSON.stringify(mintedId),
    };
    if (record.confirmedBy !== undefined) {
      if (this.tool?.structured || wantsTask) return undefined;
      const standIn = `{"content":[${textBlock(doneWithoutResult(record.id, ticket))}]}`;
      return this.respond(withMeta(standIn, { ...marks, "writegate/id": record.id }));
    }

    const response = this.stored(verdict.first);
    const result = objectOf(response?.text).get("result") ?? "{}";
    const isTask = taskIn(resultIn(response)) !== undefined;
    // Before protocol version 2026-07-28 (`wantsResultType` is false), a client must get a task if it asked for one,
    // and a plain result otherwise. A stored result of the other kind cannot be replayed.
    if (!response || (!wantsResultType && isTask !== wantsTask)) return undefined;
    if (!this.intent?.operation.route.tellsReplays) return this.respond(result);
    const told = isTask ? result : this.withNotice(result, excerptOf(response), replay, ticket);
    return told === undefined ? undefined : this.respond(withMeta(told, marks));
  }

  refusal(problem: Problem, { requestId, replayed }: Disclosure, duplicate?: DuplicateRequest): string {
    const { reason } = problem;
    const { text, ticket, id } = this.adviceOn(problem, duplicate);
    const result = withMeta(textResult(text, true), {
      "writegate/reason": JSON.stringify(reason),
      "writegate/retryable": String(problem.retryable ?? false),
      "writegate/replayed": replayed ? "true" : undefined,
      "writegate/id": id,
      "writegate/ticket": JSON.stringify(ticket),
      [REQUEST_ID_META]: JSON.stringify(requestId),
    });
    const { wantsTask, wantsResultType } = this.call;
    return this.respond(wantsTask && !wantsResultType ? asRefusalTask(result) : result);
  }

  respond(result: string): string {
    const { id, wantsResultType } = this.call;
    const untyped = wantsResultType && !present(objectOf(result).get("resultType"));
    const typed = untyped ? withMembers(result, { resultType: '"complete"' }) : result;
    return `{"jsonrpc":"2.0","id":${id},"result":${typed}}`;
  }

  /** Returns the stored response to an earlier call, or undefined if none was kept or this call cannot decrypt it. */
  stored(first: StoredWrite): JsonDocument | undefined {
    const isStandIn = first.record.state === "applied" && first.record.confirmedBy !== undefined;
    const kept = this.intent && !isStandIn ? open(first, this.intent) : undefined;
    return kept && new JsonDocument(kept.body);
  }

  /** Returns the text of a refusal for the model. */
  private adviceOn(
    problem: Problem,
    duplicate: DuplicateRequest | undefined,
  ): { text: string; ticket?: string; id?: string } {
    const { reason } = problem;
    if (!duplicate || reason === "request_id_reused") return { text: adviceFor(problem, undefined) };
    const { write, verdict } = duplicate;
    // A call with this request id is still running. No ticket is offered, because using it would start a second attempt
    // beside the first.
    if (reason === "in_progress" && verdict.by === "request-id")
      return { text: adviceFor(problem, undefined) };
    const ticket = this.ticketOf(duplicate);
    const names = differences(verdict.first.record.call, write.call?.facts);
    // If the two calls are only similar, they may come from two people who share a credential. So the earlier call's
    // result is not shown.
    if (verdict.by === "similar") return { text: similarCall(names, ticket), ticket };
    const first = {
      ...this.firstCallIn(duplicate),
      ticket,
      differences: verdict.by === "alike" ? names : [],
    };
    return { text: adviceFor(problem, first), ticket, id: problem.id };
  }

  private firstCallIn({
    write,
    verdict,
    delivery,
  }: DuplicateRequest): Omit<FirstCall, "ticket" | "differences"> {
    const { first, now } = verdict;
    const overtaken = Boolean(verdict.overtaken || verdict.followed);
    const { record } = first;
    const response = this.stored(first);
    const failed = record.state === "unknown" ? record : undefined;
    // This refusal quotes the earlier call's error, so record that the caller has seen that error. If the caller then
    // changes the arguments and calls again, the new call may be a correction rather than a retry.
    if (failed && response) delivery.answers(record.claimId, write.policy, ["failed"]);
    return {
      age: now - record.sentAt,
      said: excerptOf(response) || failed?.error,
      cause: failed?.cause,
      overtaken,
    };
  }

  private ticketOf({
    write,
    verdict: { first, permission = "retry" },
  }: DuplicateRequest): string | undefined {
    return this.intent?.operation.route.modelMayRepeat
      ? ticketFor(first, write.caller, permission)
      : undefined;
  }

  /**
   * Adds a notice to a replayed result, to say that the call did not run again. Returns undefined if the notice cannot
   * be added, in which case the call is refused instead of replayed.
   */
  private withNotice(
    result: string,
    said: string,
    { record, verdict }: Replay,
    ticket: string | undefined,
  ): string | undefined {
    const notice = alreadyDone({
      age: verdict.now - record.since,
      said,
      overtaken: verdict.followed === true,
      ticket,
    });
    const members = objectOf(result);
    const blocks = itemsOf(members.get("content"));
    const told = withMembers(result, { content: `[${[textBlock(notice), ...blocks].join(",")}]` });
    const structured = present(members.get("structuredContent"));
    if (structured === undefined) return told;
    // A call that matched by request id is a plain retry, and expects the first call's result. Its `structuredContent`
    // needs no notice.
    if (verdict.by !== "content") return told;
    // The call is also a plain retry if the first answer was lost and the caller has made no other write since.
    if (verdict.lost && !verdict.followed) return told;
    // Some host applications show the model only `structuredContent`, so the notice must go there too. That is
    // impossible if it is not an object, or if the tool's output schema forbids extra members.
    if (this.tool?.closed || !structured.startsWith("{")) return undefined;
    return withMembers(told, {
      structuredContent: withMembers(structured, { [NOTICE]: JSON.stringify(notice) }),
    });
  }
}

export function textResult(text: string, isError: boolean): string {
  return `{"content":[${textBlock(text)}],"isError":${isError}}`;
}

function withMeta(result: string | undefined, marks: RawMembers): string {
  return withMembers(result, { _meta: withMembers(objectOf(result).get("_meta"), marks) });
}

function textBlock(text: string): string {
  return JSON.stringify({ type: "text", text });
}
