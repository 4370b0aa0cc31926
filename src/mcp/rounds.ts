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
 * For each `requestState` that a server returns, the gateway stores two lists of the inputs from the call's earlier
 * rounds. One list goes into the content key, and the other is used to match similar calls.
 * `KEYS` and `SIMILAR` name these lists in the store's keys. Do not change their values, or the lists that are already
 * stored would no longer be found.
 */
const KEYS = "state";
const SIMILAR = "gist of state";

/**
 * Computes the content key of a tool call that may take several rounds. In each round the server may ask for more
 * input, and the client then sends the call again with that input ("Multi Round-Trip Requests" in protocol version
 * 2026-07-28).
 *
 * The server packs the inputs of earlier rounds into a `requestState`, which differs with each attempt. If that state
 * were part of the key, a retry would not be recognised. If it were ignored, calls with different inputs would match.
 * So the gateway stores which inputs led to each state, and puts those inputs in the key instead of the state.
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
    const [keys, similar] = await Promise.all(
      [KEYS, SIMILAR].map((kind) => this.earlier(kind, call.requestState)),
    );
    this.inputs = { keys: [...keys, ...round.keys], similar: [...similar, ...round.similar] };
    return this.inputs;
  }

  /**
   * Returns the content key for this round. Once the user has given input, that key is `withInputs`, which covers the
   * tool's arguments and the input of all rounds so far. Call `inputsOf` before this method. Throws a ProblemError if
   * the store is needed and fails.
   */
  async key(withInputs: Fingerprint): Promise<Fingerprint> {
    const { print: first, requestId } = this.content;
    const print = this.inputs.keys.length === 0 ? first : { ...withInputs, blank: false };
    if (requestId === undefined) return print;

    // A call that asks its user for input makes its write in the last round, under a content key that includes the
    // inputs. But a retry starts over at the first round, which has no inputs yet, so its content key would not match
    // the write's.
    // To make the two match, each round with inputs stores its content key under the request id. The first round of a
    // retry then uses the stored key.
    const subject = ["last round", requestId, ...this.subject];
    if (print !== first) {
      this.need(await this.notes.write(subject, print.key, this.route.retention));
      return print;
    }
    const key = await this.read(subject);
    return typeof key === "string" ? { ...first, key, blank: false } : first;
  }

  /**
   * Call this when the server asks for another round. It stores the client's replies so far under the server's
   * `requestState`, so that the next round can look them up and include them in its content key. Otherwise that key
   * would have to include `requestState` itself. The state differs with each attempt, so a retry would get a new key
   * and not be recognised.
   * Returns a problem if the store fails, unless the route has `onStoreDown: forward`.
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
    // The inputs of the call's earlier rounds are part of its content key, and are stored under `requestState`. If the
    // store does not have them, a hash of `requestState` takes their place. An empty list would not do: two calls that
    // differed only in their earlier inputs would get the same key.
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
