import type { Ms } from "../engine/policy.ts";
import { ago } from "../flow/explain.ts";
import type { Problem } from "../flow/problem.ts";

// The texts that the gateway gives a model about its tool calls. When you write one:
// - Say what did not happen, what the first call returned, and what to do next.
// - Never advise setting a header or a request id, which a model cannot do.
// - Never suggest changing the arguments, because the changed call could get past the guard as a new write.

export const ALLOW_TOOL = "writegate_allow";

const NOT_RUN = "This call did not run now";
const CALL_AGAIN =
  "Wait a little, then call the tool again with exactly the same arguments to learn the outcome.";
const CHECK =
  "Check whether it took effect before calling again, with a tool that reads or by asking the user.";
const OVERTAKEN = " Other calls have come since, so its effect may no longer hold.";
const NO_REWORDING = "Do not change the arguments to get past this.";

/** What a refusal tells the model about the earlier call that it matched. */
export interface FirstCall {
  readonly age: Ms;
  /** The text of the earlier call's result or error. */
  readonly said: string | undefined;
  /** Why the earlier call has no result, such as a timeout. The refusal gives this if there is no error to quote. */
  readonly cause: string | undefined;
  readonly overtaken: boolean;
  /** The names of the arguments whose wording differs between the refused call and the earlier call. */
  readonly differences: readonly string[];
  readonly ticket: string | undefined;
}

/** Returns the notice that goes before a replayed result. */
export function alreadyDone({
  age,
  said,
  overtaken,
  ticket,
}: Omit<FirstCall, "cause" | "differences">): string {
  // A notice that offers a ticket also quotes the result, because some hosts show the model nothing but this notice. A
  // model that saw no result would use the ticket to run the call again.
  const quote = ticket && said ? ` It returned ${JSON.stringify(said)}.` : "";
  const since = overtaken ? OVERTAKEN : "";
  return `${NOT_RUN}. This was already done ${ago(age)}, and was not done again. This is the result of that first call.${quote}${since}${again(ticket)}`;
}

export function doneWithoutResult(id: string | undefined, ticket?: string): string {
  return `${NOT_RUN}: it was already done${idNote(id)}. The result of that first call is not available. Carry on from here.${again(ticket)}`;
}

export function adviceFor(problem: Problem, first: FirstCall | undefined): string {
  const { reason, detail, retryable } = problem;
  const next = retryable ? CALL_AGAIN : `${CHECK} ${NO_REWORDING}`;
  switch (reason) {
    case "self_duplicate":
      return first ? duplicate(problem, first) : doneWithoutResult(problem.id);
    case "third_party_collision":
      return `${NOT_RUN}: someone else has just made the same call. Read the current state before you act again.`;
    case "in_progress":
      return `${NOT_RUN}: the same call is still running.${spelling(first)} ${next}${again(first?.ticket)}`;
    case "outcome_unknown":
      return unknown(first, next, retryable === true);
    case "upstream_lost":
      return `The call was sent, but its answer was lost. It may have taken effect. ${next}`;
    case "upstream_timeout":
      return `The tool has not answered yet, and may still take effect. ${next}`;
    case "request_id_reused":
      return `${NOT_RUN}: its request id belongs to an earlier call with other arguments, which may have taken effect. Check that first. A new call needs a new request id from the host application.`;
    case "request_id_required":
    case "invalid_request_id":
      return `${NOT_RUN}, and calling again will not help. Tell the user that the host application must be changed: ${detail}`;
    default:
      return `${NOT_RUN}. ${detail}`;
  }
}

function duplicate({ id }: Problem, first: FirstCall): string {
  const { age, said, overtaken, ticket } = first;
  const since = overtaken ? OVERTAKEN : "";
  const result = said
    ? `That first call returned: ${said}`
    : "The result of that first call is not available.";
  const stuck = overtaken
    ? "Read the current state. If the call is still needed, tell the user that it was held back as a duplicate."
    : "Do not call again: carry on from here.";
  const next = ticket
    ? `If you were retrying, carry on from here. Only if you mean to do it a second time, ${allow(ticket)}`
    : stuck;
  return `${NOT_RUN}: it was already done${idNote(id)} ${ago(age)}.${spelling(first)}${since}\n${result}\n${next}`;
}

function unknown(first: FirstCall | undefined, next: string, retryable: boolean): string {
  const when = first ? ago(first.age) : "before";
  const result = first?.said
    ? `That first call returned this error: ${first.said}`
    : `That first call got no result (${first?.cause ?? "lost"}).`;
  const wayOut =
    first?.ticket && `${retryable ? "If you know that" : "If"} it had no effect, ${allow(first.ticket)}`;
  return `${NOT_RUN}: you made the same call ${when}, and it may have taken effect.${spelling(first)}\n${result}\n${next}${wayOut ? ` ${wayOut}` : ""}`;
}

/**
 * Returns the text that refuses a similar call. Several people may share one credential, so the earlier call may be
 * another person's. The text therefore does not reveal that call's result, error or age.
 */
export function similarCall(names: readonly string[], ticket: string | undefined): string {
  const wayOut = ticket ? allow(ticket) : "tell the user that it was held back as a possible duplicate.";
  return [
    `${NOT_RUN}: an earlier call to this tool may have taken effect, and this one ${names.length > 0 ? `differs from it only in ${listOf(names)}` : "resembles it"}.`,
    `If you are retrying that call, check whether it took effect, with a tool that reads or by asking the user. ${NO_REWORDING}`,
    `If it had no effect, or this is a different action, ${wayOut}`,
  ].join("\n");
}

function spelling(first: FirstCall | undefined): string {
  const names = listOf(first?.differences ?? []);
  return names && ` This call differs only in ${names}, which does not change the action.`;
}

function listOf(names: readonly string[]): string {
  return names.map((name) => JSON.stringify(name)).join(", ");
}

function again(ticket: string | undefined): string {
  return ticket ? ` Only if you mean to do it a second time, ${allow(ticket)}` : "";
}

function allow(ticket: string): string {
  return `call ${ALLOW_TOOL} with {"ticket":"${ticket}"}, and then make this call again.`;
}

function idNote(id: string | undefined): string {
  return id === undefined ? "" : ` (id ${id})`;
}

export const ALLOW_DESCRIPTION =
  "Lets one tool call run again after it was stopped as a duplicate, or because its first attempt may have taken effect. " +
  "Use it only with the ticket from that answer, and only once you are sure that the call should run again. It runs nothing itself.";

const ALLOWED = "Allowed. Nothing has run yet: now make the refused call again, with the same arguments.";

export const ALLOW_ANSWERS = {
  retry: `${ALLOWED} It will run once.`,
  similar: ALLOWED,
  repeats: `${ALLOWED} For a while, it will run each time that you make it.`,
  used: "This ticket has been used already, and allows nothing more. If the call has not run since, make it now.",
  invalid:
    "This is no ticket of yours, or it is out of date. Make the refused call again: if it is still refused, copy the ticket from that refusal exactly.",
};
