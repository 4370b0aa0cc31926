import { parentPort } from "node:worker_threads";
import type { Route } from "../../config/routes.ts";
import { Refusal } from "../../message/problems.ts";
import { inspectMcp } from "../mcp/inspect.ts";
import { inspectRest } from "../rest/inspect.ts";
import { type Inspect, type Inspection, valueOfLazy } from "./content.ts";
import { type Job, type Report, requestIn } from "./messages.ts";

// The thread that inspects large bodies, one at a time.

async function inspectorOf({ protocol }: Route): Promise<Inspect<Inspection>> {
  if (protocol === "graphql") return (await import("../graphql/inspect.ts")).inspectGraphql;
  return protocol === "mcp" ? inspectMcp : inspectRest;
}

async function reportOn(job: Job): Promise<Report> {
  const request = requestIn(job);
  try {
    const found = await (await inspectorOf(request.route))(request, job.raw, job.known);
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
