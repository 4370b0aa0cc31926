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
 * One caller's failed calls to tools with `openWorldHint: false`. Such a tool fails for a reason within its server,
 * such as a missing folder. Once another tool has changed something there, the failed call may run again.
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

  /** Records that a tool which may write has succeeded. The caller's failed calls to other tools may then run again. */
  async succeeded(tool: string): Promise<void> {
    const failures = await this.failures();
    const fixed = failures.filter((each) => each.tool !== tool);
    for (const each of fixed) this.engine.mark(each.claim, routeOfTool(this.route, each.tool), "fixed");
    if (fixed.length > 0) await this.save(failures.filter((each) => each.tool === tool));
  }

  /** Reads the list of failed calls. If a race or an outage drops one, that is safe: its retry just stays refused. */
  private async failures(): Promise<Failed[]> {
    return ((await this.notes.read(this.subject))?.value as Failed[] | undefined) ?? [];
  }

  private save(failures: readonly Failed[]): Promise<boolean> {
    return this.notes.write(this.subject, failures, this.route.unknownWindow);
  }
}
