import { parentPort } from "node:worker_threads";
import type { Inspection } from "./adapter/content.ts";
import { valueOfLazy } from "./adapter/content.ts";
import { Refusal } from "./adapter/problem.ts";
import type { Route } from "./config/routes.ts";
import type { Inspect } from "./http/body/body.ts";
import { type Job, type Report, requestIn } from "./http/body/messages.ts";
import { inspectRest } from "./http/rest/inspect.ts";
import { inspectMcp } from "./mcp/http/inspect.ts";

// The thread that inspects large bodies, one at a time.

async function inspectorOf({ protocol }: Route): Promise<Inspect<Inspection>> {
  if (protocol === "graphql") return (await import("./graphql/inspect.ts")).inspectGraphql;
  return protocol === "mcp" ? inspectMcp : inspectRest;
}

async function reportOn(job: Job): Promise<Report> {
  const request = requestIn(job);
  try {
    const found = await (await inspectorOf(request.route))(request, job.raw, job.known as never);
    const { content } = found;
    if (content === undefined || "reason" in content) return { found };
    const { fields, digest } = content;
    return {
      found: { ...found, content: { ...content, fields: valueOfLazy(fields), digest: valueOfLazy(digest) } },
    };
  } catch (error) {
    return error instanceof Refusal ? { problem: error.problem } : { error: error as Error };
  }
}

parentPort?.on("message", async (job: Job) => parentPort?.postMessage(await reportOn(job)));
