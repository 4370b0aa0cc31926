import type { Route } from "../config/route.ts";
import type { Notes } from "../engine/notes.ts";
import { goesOnWithoutStore } from "../engine/policy.ts";
import type { Identity } from "../engine/write.ts";
import type { Content } from "../flow/content.ts";
import { REFUSALS } from "../flow/explain.ts";
import { type Problem, ProblemError } from "../flow/problem.ts";
import type { Fingerprint } from "../key/content-key.ts";
import { digest } from "../util/digest.ts";
import type { CallInspection, Inputs } from "./inspect.ts";

/** The names of the two store entries for each `requestState`. Changing them would lose the entries already stored. */
const KEYS = "state";
const SIMILAR = "gist of state";

/**
 * Computes the key of a call that may take several rounds ("Multi Round-Trip Requests" in MCP 2026-07-28).
 *
 * A server packs the inputs of earlier rounds into a `requestState`, which differs with each attempt. If that state
 * were part of the key, a retry would not be recognised. If it were ignored, calls with different inputs would match.
 * So the gateway stores which inputs led to each state, and puts those in the key instead.
 */
export class Rounds {
  private readonly notes: Notes;
  private readonly route: Route;
  /** The call's content without any inputs, as the first round has it. */
  private readonly content: Content;
  /** Identifies this call and its caller in the keys of store entries. It is the same in every round. */
  private readonly subject: readonly string[];
  private inputs: Inputs = { keys: [], similar: [] };

  constructor(notes: Notes, route: Route, content: Content, { tenant, caller }: Identity) {
    this.notes = notes;
    this.route = route;
    this.content = content;
    this.subject = [tenant, caller, content.print.key];
  }

  /** Returns the inputs of this round and of all before it. Throws a ProblemError if the store is needed and fails. */
  async inputsOf({ call, round }: CallInspection): Promise<Inputs> {
    const [keys, similar] = await Promise.all(
      [KEYS, SIMILAR].map((kind) => this.earlier(kind, call.requestState)),
    );
    this.inputs = { keys: [...keys, ...round.keys], similar: [...similar, ...round.similar] };
    return this.inputs;
  }

  /**
   * Returns the key under which this round is judged. `withInputs` is the call's key with the inputs that `inputsOf`
   * returned. Throws a ProblemError if the store is needed and fails.
   */
  async key(withInputs: Fingerprint): Promise<Fingerprint> {
    const { print: first, requestId } = this.content;
    const print = this.inputs.keys.length === 0 ? first : { ...withInputs, blank: false };
    if (requestId === undefined) return print;

    // A retry starts again at the first round, without inputs, but must match the last round that was sent with its
    // request id. So each later round stores its key under that id, and a first round uses the stored key.
    const subject = ["last round", requestId, ...this.subject];
    if (print !== first) {
      this.need(await this.notes.write(subject, print.key, this.route.retention));
      return print;
    }
    const key = await this.read(subject);
    return typeof key === "string" ? { ...first, key, blank: false } : first;
  }

  /**
   * Stores the inputs so far under the `requestState` with which the server asks for another round. Otherwise that
   * round and its retry would get different keys. If the store fails and the route needs it, returns a problem.
   */
  async continueUnder(requestState: string): Promise<Problem | undefined> {
    const save = (kind: string, inputs: readonly string[]): Promise<boolean> =>
      this.notes.write([kind, requestState, ...this.subject], inputs, this.route.retention);
    const saved = await Promise.all([save(KEYS, this.inputs.keys), save(SIMILAR, this.inputs.similar)]);
    return !saved.includes(false) || goesOnWithoutStore(this.route) ? undefined : REFUSALS.store_unavailable;
  }

  private async earlier(kind: string, requestState: string | undefined): Promise<readonly string[]> {
    if (requestState === undefined) return [];
    const inputs = (await this.read([kind, requestState, ...this.subject])) as string[] | undefined;
    // If no inputs are stored for this state, they could be anything, so the state itself goes into the key.
    return inputs ?? [digest([requestState])];
  }

  private async read(subject: readonly string[]): Promise<unknown> {
    const note = await this.notes.read(subject);
    this.need(note !== undefined);
    return note?.value;
  }

  private need(storeAnswered: boolean): void {
    if (!storeAnswered && !goesOnWithoutStore(this.route)) throw new ProblemError(REFUSALS.store_unavailable);
  }
}
