import type { Route } from "../config/route.ts";
import { routeOfTool } from "../config/route.ts";
import type { Engine } from "../engine/engine.ts";
import { REFUSALS } from "../flow/explain.ts";
import type { Summary } from "../flow/summary.ts";
import { summaryOfRefusal } from "../flow/summary.ts";
import { isRecord, type JsonDocument } from "../json/document.ts";
import { itemsOf, valueAt, withMembers } from "../json/text.ts";
import type { ToolAnswers } from "./answers.ts";
import { textResult } from "./answers.ts";
import { resultIn } from "./response.ts";
import { ALLOW_ANSWERS, ALLOW_DESCRIPTION, ALLOW_TOOL } from "./wording.ts";

// Under `modelMayRepeat`, the gateway adds a tool of its own to the server's list. A model calls that tool with the
// ticket from a refusal, to let the refused call run.

const DEFINITION = JSON.stringify({
  name: ALLOW_TOOL,
  title: "Allow a refused call to run again",
  description: ALLOW_DESCRIPTION,
  inputSchema: {
    type: "object",
    properties: { ticket: { type: "string", description: "The ticket, exactly as the refusal gave it." } },
    required: ["ticket"],
  },
});

export function offersAllow(route: Route): boolean {
  const routes = route.toolRoutes ? [route.toolRoutes.others, ...route.toolRoutes.named.values()] : [route];
  return routes.some(({ modelMayRepeat, mode }) => modelMayRepeat && mode === "enforce");
}

/**
 * Adds the tool that redeems tickets to the last page of a `tools/list` response. Returns undefined if the response
 * needs no change.
 */
export function withAllowTool(response: JsonDocument | undefined): string | undefined {
  const { tools, nextCursor } = resultIn(response) ?? {};
  if (!response || !Array.isArray(tools) || nextCursor) return undefined;
  if (tools.some((tool) => isRecord(tool) && tool.name === ALLOW_TOOL)) return undefined;
  const all = [...itemsOf(valueAt(response.text, ["result", "tools"])), DEFINITION];
  const result = withMembers(valueAt(response.text, ["result"]), { tools: `[${all.join(",")}]` });
  return withMembers(response.text, { result });
}

/**
 * Redeems the ticket from a refusal, so that the refused call may run. Pass the whole MCP endpoint's `route`: this
 * function applies the refused tool's own options itself.
 */
export async function redeem(
  engine: Engine,
  route: Route,
  ticket: string,
  caller: string,
  answers: ToolAnswers,
): Promise<{ text: string; summary: Summary }> {
  const redeemed = await engine.redeem(ticket, caller, ({ action = "" }) => {
    const own = routeOfTool(route, action);
    return own.modelMayRepeat ? own : undefined;
  });
  if (redeemed === undefined) {
    const problem = REFUSALS.store_unavailable;
    return { text: answers.refusal(problem, {}), summary: summaryOfRefusal(problem, {}) };
  }
  const { result, record } = redeemed;
  const isRefused = result === "used" || result === "invalid";
  const verdict = isRefused ? "invalid_ticket" : "allowed";
  return {
    text: answers.respond(textResult(ALLOW_ANSWERS[result], isRefused)),
    summary: { verdict, attempt: 0, requestId: record?.requestId, content: record },
  };
}
