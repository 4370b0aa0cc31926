import type { Route } from "../../config/routes.ts";
import type { Log } from "../../journal/log.ts";
import type { JsonDocument } from "../../json/document.ts";
import { normalizeResource } from "../../key/resource.ts";
import type { Request } from "../../message/channel.ts";
import { Refusal } from "../../message/problems.ts";
import type { Cache, Identify, Pass } from "../protocol.ts";
import { offersAllow, withAllowTool } from "./allow.ts";
import { resultIn } from "./evidence.ts";
import { type HintMemory, Hints, type ListedTool, toolsIn } from "./hints.ts";
import { misfitsOf, unhintedOf } from "./misfits.ts";
import { watching } from "./watch.ts";

const MAX_GATHERED_TOOLS = 10_000;

/** Learns about tools from the lists that pass through. */
export class ToolLists {
  private readonly cache: Cache;
  private readonly log: Log;
  private readonly memory: HintMemory = { lastMarked: new Set(), unsaved: new Set() };
  /** The tools on all pages and in all callers' lists so far, against which a route's options are checked. */
  private readonly gathered = new WeakMap<Route, Map<string, ListedTool>>();

  constructor(cache: Cache, log: Log) {
    this.cache = cache;
    this.log = log;
  }

  /** By the endpoint's idea of a caller, not a tool's own, because a list is for all tools. Throws a Refusal. */
  async hintsFor({ target, route }: Request, identify: Identify): Promise<Hints> {
    return new Hints(this.cache, this.memory, normalizeResource(target), await identify(route));
  }

  pass(request: Request, id: string, identify: Identify): Pass {
    const { route } = request;
    const relay = watching(route, id, {
      learn: (response) => this.learn(request, identify, response),
      rewrite: offersAllow(route) ? withAllowTool : undefined,
    });
    return { kind: "pass", relay };
  }

  private async learn(
    request: Request,
    identify: Identify,
    response: JsonDocument | undefined,
  ): Promise<void> {
    const { tools: list, nextCursor } = resultIn(response) ?? {};
    const tools = toolsIn(list);
    if (list !== undefined) this.check(request.route, tools, !nextCursor);
    try {
      const hints = await this.hintsFor(request, identify);
      await Promise.all(tools.map((tool) => hints.learn(tool)));
    } catch (error) {
      // The caller cannot be verified just now. That costs the hints, but not the list.
      if (!(error instanceof Refusal)) throw error;
    }
  }

  private check(route: Route, page: readonly ListedTool[], isLast: boolean): void {
    const tools = this.gathered.get(route) ?? new Map<string, ListedTool>();
    this.gathered.set(route, tools);
    for (const tool of page) if (tools.size < MAX_GATHERED_TOOLS) tools.set(tool.name, tool);
    if (!isLast) return;
    for (const warning of [...unhintedOf(route, tools), ...misfitsOf(route, tools)])
      this.log.warnOnce(warning);
  }
}
