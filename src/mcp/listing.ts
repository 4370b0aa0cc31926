import type { Route } from "../config/route.ts";
import type { Notes } from "../engine/notes.ts";
import { ProblemError } from "../flow/problem.ts";
import type { Log } from "../journal/log.ts";
import type { JsonDocument } from "../json/document.ts";
import { offersAllow, withAllowTool } from "./allow.ts";
import type { Incoming, Watcher } from "./client.ts";
import { type HintMemory, Hints, type ListedTool, toolsIn } from "./hints.ts";
import { misfitsOf, unhintedOf } from "./misfits.ts";
import { resultIn } from "./response.ts";

const MAX_GATHERED_TOOLS = 10_000;

/** Reads the `tools/list` responses that pass through the gateway, and stores each tool's hints and parameters. */
export class ToolLists {
  private readonly notes: Notes;
  private readonly log: Log;
  private readonly memory: HintMemory = { lastMarked: new Set(), unsaved: new Set() };
  /**
   * All tools that have appeared so far on any page of any caller's list. The gateway uses them to warn when an option
   * names a tool or an argument that the server does not have.
   */
  private readonly gathered = new WeakMap<Route, Map<string, ListedTool>>();

  constructor(notes: Notes, log: Log) {
    this.notes = notes;
    this.log = log;
  }

  /**
   * Returns the tool hints that apply to the message's caller. Throws a ProblemError if the caller cannot be
   * identified. Any `caller` option of a single tool is ignored here, because one `tools/list` covers all tools.
   */
  async hintsFor(message: Incoming): Promise<Hints> {
    return new Hints(this.notes, this.memory, message.resource, await message.identify(message.route));
  }

  watcherOf(message: Incoming, id: string): Watcher {
    const { route } = message;
    const rewrite = offersAllow(route) ? withAllowTool : undefined;
    return { id, route, learn: (response) => this.learn(message, response), rewrite };
  }

  private async learn(message: Incoming, response: JsonDocument | undefined): Promise<void> {
    const { tools: list, nextCursor } = resultIn(response) ?? {};
    const tools = toolsIn(list);
    if (list !== undefined) this.check(message.route, tools, !nextCursor);
    try {
      const hints = await this.hintsFor(message);
      await Promise.all(tools.map((tool) => hints.learn(tool)));
    } catch (error) {
      // Storing hints needs the caller's identity. If the caller cannot be identified, no hints are stored, but the
      // caller still gets its list of tools.
      if (!(error instanceof ProblemError)) throw error;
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
