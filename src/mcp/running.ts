import type { Route } from "../config/route.ts";
import type { Engine } from "../engine/engine.ts";
import type { Notes } from "../engine/notes.ts";
import { flightLimit, type Ms } from "../engine/policy.ts";
import type { Session } from "./client.ts";
import { looseId, type ToolRequest } from "./message.ts";

/** A guarded call that is under way. */
export interface Running {
  readonly id: string;
  cancelled: boolean;
  /** True if the user has declined something that the server asked during the call. */
  declined: boolean;
  /** Set only under `onCancel: stop`. A cancellation aborts this controller, which ends the call. */
  readonly stop: AbortController | undefined;
  /**
   * The claim id of the attempt that the caller is waiting for. If the caller cancels the call, that attempt's answer
   * is marked as lost.
   */
  claimId?: string;
  readonly route: Route;
  ended?: Promise<unknown>;
}

/**
 * Tracks the guarded calls that are running in each session, so that the gateway can let them finish. A server that is
 * told to cancel a call, or to end its session, stops without saying whether the write took effect.
 */
export class RunningCalls {
  private readonly notes: Notes;
  private readonly engine: Engine;
  private readonly bySession = new Map<string, Set<Running>>();

  constructor(notes: Notes, engine: Engine) {
    this.notes = notes;
    this.engine = engine;
  }

  /**
   * Records a running call's claim id. If the client cancels the call, the gateway needs this id to mark the call's
   * answer as lost.
   */
  claimed(session: Session, call: Running, claimId: string): void {
    const { route } = call;
    call.claimId = claimId;
    // If the call was cancelled before it had a claim id, its answer is marked as lost now.
    if (call.cancelled) this.giveUp(call);
    if (session.isShared) void this.notes.write(["claim", session.id, call.id], claimId, flightLimit(route));
  }

  /** Registers a request, so that its cancellation can find it. Returns the function that removes it again. */
  add(session: Session, call: Running): () => void {
    const { bySession } = this;
    const calls = bySession.get(session.id) ?? new Set();
    bySession.set(session.id, calls.add(call));
    return () => calls.delete(call) && calls.size === 0 && bySession.delete(session.id);
  }

  giveUp(call: Running): void {
    call.cancelled = true;
    if (call.claimId !== undefined) this.engine.mark(call.claimId, call.route, "lost");
  }

  /**
   * Calls `run` with the call registered as running. Until `run` ends, the gateway can match a cancellation to the call
   * and keep that cancellation from the server. A request to end the session also waits for the call.
   */
  async shield<T>(session: Session, call: Running, run: () => Promise<T>): Promise<T> {
    const { route } = call;
    const remove = this.add(session, call);
    // The running call is recorded in the store, because its cancellation may reach another gateway.
    const noted =
      session.isShared &&
      this.notes.write(
        ["running", session.id, call.id],
        route.onCancel === "finish",
        route.wait + flightLimit(route),
      );
    const work = run();
    call.ended = Promise.allSettled([work, noted]);
    await call.ended;
    remove();
    return work;
  }

  /** True if the call was cancelled, at this gateway or another. Its result then does not count as delivered. */
  async wasCancelled(session: Session, call: Running): Promise<boolean> {
    const note = session.isShared
      ? await this.notes.read(["cancelled", session.id, call.id])
      : { value: false };
    // If the store cannot be read (`note` is undefined), the call is assumed to be cancelled. Otherwise a result that
    // the caller never got could count as delivered, and the caller's retry could run as a deliberate repeat.
    return call.cancelled || note === undefined || note.value === true;
  }

  /** Records that the caller has cancelled a call. Returns true if the cancellation must be kept from the server. */
  async cancel(session: Session, route: Route, id: string): Promise<boolean> {
    const cancelHere = (): boolean | undefined => {
      const calls = this.callsOf(session).filter((call) => call.id === looseId(id));
      for (const call of calls) {
        this.giveUp(call);
        call.stop?.abort();
      }
      return calls.length === 0 ? undefined : calls.every(({ stop }) => stop === undefined);
    };
    const here = cancelHere();
    if (here !== undefined || !session.isShared) return here === true;
    const [shielded, claim] = await Promise.all(
      ["running", "claim"].map(
        async (kind) => (await this.notes.read([kind, session.id, looseId(id)]))?.value,
      ),
    );
    if (typeof claim === "string") this.engine.mark(claim, route, "lost");
    if (shielded !== undefined)
      await this.notes.write(["cancelled", session.id, looseId(id)], true, longestCallOn(route));
    // A cancellation can arrive before its call. The call may have started on this gateway while the store was being
    // read, so look for it again.
    return cancelHere() ?? shielded === true;
  }

  /**
   * Records that the user has declined a question from the server. The user's reply does not say which call asked the
   * question, so nothing is recorded unless exactly one call is running in the session.
   */
  decline(session: Session): void {
    const calls = this.callsOf(session);
    if (calls.length === 1) calls[0].declined = true;
  }

  /**
   * Waits for a session's running calls in this gateway to end. Their answers are stored as lost, because the caller is
   * closing the session and will not read them.
   */
  async endSession(id: string): Promise<void> {
    const calls = this.callsOf({ id });
    for (const call of calls) this.giveUp(call);
    await Promise.all(calls.map(({ ended }) => ended));
  }

  callsOf({ id }: Pick<Session, "id">): Running[] {
    return [...(this.bySession.get(id) ?? [])];
  }
}

export function runningOf(
  call: Pick<ToolRequest, "id" | "declines">,
  route: Route,
  stops = route.onCancel === "stop",
): Running {
  const stop = stops ? new AbortController() : undefined;
  return { id: looseId(call.id), route, cancelled: false, declined: call.declines, stop };
}

function longestCallOn(route: Route): Ms {
  const routes = [route, ...(route.toolRoutes?.named.values() ?? [])];
  return Math.max(...routes.map((each) => each.wait + flightLimit(each)));
}
