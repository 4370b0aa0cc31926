import { type Route, routeOfTool } from "../config/route.ts";
import type { Engine } from "../engine/engine.ts";
import type { Notes } from "../engine/notes.ts";

const MAX_FAILURES = 100;

/** One failed call. This shape is stored, so its member names must not change. */
interface Failed {
  readonly tool: string;
  /** The id of the call's claim. */
  readonly claim: string;
}

/**
 * Remembers one caller's failed calls to tools that act only within their own server (`openWorldHint: false`). Another
 * tool may fix such a failure: if `write_file` lacks a folder, it may run again after `create_directory` succeeds.
 */
export class LocalFailures {
  private readonly notes: Notes;
  private readonly engine: Engine;
  private readonly route: Route;
  private readonly subject: readonly string[];

  constructor(notes: Notes, engine: Engine, route: Route, agent: string) {
    this.notes = notes;
    this.engine = engine;
    this.route = route;
    this.subject = ["failed calls", agent];
  }

  async failed(call: Failed): Promise<void> {
    await this.save([...(await this.failures()), call].slice(-MAX_FAILURES));
  }

  /**
   * Call this when a tool that may write has succeeded. It allows retries of the caller's failed calls to other tools,
   * because the success may have fixed what made them fail.
   */
  async succeeded(tool: string): Promise<void> {
    const failures = await this.failures();
    const fixed = failures.filter((each) => each.tool !== tool);
    for (const each of fixed) this.engine.mark(each.claim, routeOfTool(this.route, each.tool), "fixed");
    if (fixed.length > 0) await this.save(failures.filter((each) => each.tool === tool));
  }

  /**
   * Reads the list of the caller's failed calls, which a later success may allow to run again. Concurrent updates or a
   * store outage may drop a call from the list. That cannot cause a duplicate: a retry of the dropped call just goes on
   * being refused.
   */
  private async failures(): Promise<Failed[]> {
    return ((await this.notes.read(this.subject))?.value as Failed[] | undefined) ?? [];
  }

  private save(failures: readonly Failed[]): Promise<boolean> {
    return this.notes.write(this.subject, failures, this.route.unknownWindow);
  }
}
