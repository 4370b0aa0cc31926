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
 * Remembers one caller's failed calls to tools that act only within their own server (`openWorldHint: false`), so that
 * they can be allowed again later. For example, a `write_file` that failed on a missing folder may be retried once
 * `create_directory` has succeeded.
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
   * Reads the list of the caller's failed calls. Concurrent updates or a store outage may drop a call from the list.
   * That is safe: retries of the dropped call stay refused, even after another tool succeeds.
   */
  private async failures(): Promise<Failed[]> {
    return ((await this.notes.read(this.subject))?.value as Failed[] | undefined) ?? [];
  }

  private save(failures: readonly Failed[]): Promise<boolean> {
    return this.notes.write(this.subject, failures, this.route.unknownWindow);
  }
}
