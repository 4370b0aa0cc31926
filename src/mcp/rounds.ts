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

/**
 * The name under which a call's inputs from earlier rounds are stored for computing its content key. Do not change the
 * value: it is part of existing store keys.
 */
const KEYS = "state";
/**
 * Names the second list of earlier inputs, which is used to find similar calls. Do not change the value: it is part of
 * existing store keys.
 */
const SIMILAR = "gist of state";

/**
 * Computes the content key of a tool call that may take several rounds. In each round the server may ask for more
 * input, and the client then sends the call again with that input ("Multi Round-Trip Requests" in MCP 2026-07-28).
 */
export class Rounds {
  private readonly notes: Notes;
  private readonly route: Route;
  /** The call's content as it was in the first round, before any `inputResponses` were added. */
  private readonly content: Content;
  /**
   * The tenant, the caller and the first round's content key. They are part of every store key that this class uses,
   * and are the same in every round.
   */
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
    // The content key must cover the inputs of earlier rounds. The server's `requestState` cannot stand in for them,
    // because a retry gets a different `requestState`. So it is used to look those inputs up in the store.
    const [keys, similar] = await Promise.all(
      [KEYS, SIMILAR].map((kind) => this.earlier(kind, call.requestState)),
    );
    this.inputs = { keys: [...keys, ...round.keys], similar: [...similar, ...round.similar] };
    return this.inputs;
  }

  /**
   * Returns the content key for this round. Call `inputsOf` first. Throws a ProblemError if the store is needed and
   * fails.
   */
  async key(withInputs: Fingerprint): Promise<Fingerprint> {
    const { print: first, requestId } = this.content;
    // Once the user has given input, the key is `withInputs`, which covers the tool's arguments and all input so far.
    const print = this.inputs.keys.length === 0 ? first : { ...withInputs, blank: false };
    if (requestId === undefined) return print;

    // A call may ask the user for input, which becomes part of the write's content key. A retry starts again without
    // that input, so it cannot compute the same key. It looks the key up by request id instead.
    const subject = ["last round", requestId, ...this.subject];
    if (print !== first) {
      // The gateway cannot know yet which round is the last. So every round with inputs overwrites the stored content
      // key with its own.
      this.need(await this.notes.write(subject, print.key, this.route.retention));
      return print;
    }
    const key = await this.read(subject);
    return typeof key === "string" ? { ...first, key, blank: false } : first;
  }

  /**
   * Call this when the server asks for another round. It stores the inputs so far under `requestState`, where the next
   * round looks them up. Returns a problem if the store fails, unless the route has `onStoreDown: forward`.
   */
  async continueUnder(requestState: string): Promise<Problem | undefined> {
    const save = (kind: string, inputs: readonly string[]): Promise<boolean> =>
      this.notes.write([kind, requestState, ...this.subject], inputs, this.route.retention);
    const saved = await Promise.all([save(KEYS, this.inputs.keys), save(SIMILAR, this.inputs.similar)]);
    // Without the stored inputs, the next round is keyed by `requestState`, and its retry would not be recognised.
    return !saved.includes(false) || goesOnWithoutStore(this.route) ? undefined : REFUSALS.store_unavailable;
  }

  private async earlier(kind: string, requestState: string | undefined): Promise<readonly string[]> {
    if (requestState === undefined) return [];
    const inputs = (await this.read([kind, requestState, ...this.subject])) as string[] | undefined;
    // If the store lacks the inputs of earlier rounds, a hash of the server's `requestState` stands in for them. Simply
    // leaving them out would give one content key to calls that differ only in those inputs.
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
