import { parentPort } from "node:worker_threads";
import type { BasicSettings } from "./config/route.ts";
import type { Inspection } from "./flow/content.ts";
import { valueOfLazy } from "./flow/content.ts";
import { ProblemError } from "./flow/problem.ts";
import type { Inspect } from "./http/body/body.ts";
import { type InspectionJob, type InspectionReport, requestIn } from "./http/body/messages.ts";
import { inspectRest } from "./http/rest/inspect.ts";
import { inspectMcp } from "./mcp/http/inspect.ts";

// This is the script of a worker thread. It parses large request bodies and computes their content keys, so that this
// work does not block the main thread's event loop.

async function inspectorOf({ protocol }: BasicSettings): Promise<Inspect<Inspection>> {
  if (protocol === "graphql") return (await import("./graphql/inspect.ts")).inspectGraphql;
  return protocol === "mcp" ? inspectMcp : inspectRest;
}

async function reportOn(job: InspectionJob): Promise<InspectionReport> {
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
    return error instanceof ProblemError ? { problem: error.problem } : { error: error as Error };
  }
}

parentPort?.on("message", async (job: InspectionJob) => parentPort?.postMessage(await reportOn(job)));
