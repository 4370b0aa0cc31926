import type { Route } from "../../config/routes.ts";
import { flightLimit, type Ms } from "../../core/policy.ts";
import type { Channel, Request } from "../../message/channel.ts";
import type { Cache, ParsedWrite } from "../protocol.ts";
import type { Ledger } from "./ledger.ts";
import { looseId, type ToolCall } from "./message.ts";
import type { ResponseStream } from "./response-stream.ts";

/** One client's conversation with a server. */
export interface Session {
  /** The server's name for it or, if it has none, the caller's. */
  readonly id: string;
  /** Its messages may reach other gateways too. */
  readonly isShared: boolean;
}

/** A guarded call that is under way. */
export interface Running {
  readonly id: string;
  cancelled: boolean;
  /** The user has turned down something that the server asked during the call. */
  declined: boolean;
  /** Set under `onCancel: stop`. */
  readonly stop: AbortController | undefined;
  /** Of the attempt whose result the caller awaits. */
  claim?: string;
  readonly route: Route;
  stream?: ResponseStream;
  ended?: Promise<unknown>;
}

/**
 * A server stops a call that is cancelled, or whose session is ended, and never says how far it got. So
 * by default neither is let near a guarded call, which then runs to an end that can be recorded.
 */
export class RunningCalls {
  private readonly cache: Cache;
  private readonly ledger: Ledger;
  private readonly bySession = new Map<string, Set<Running>>();

  constructor(cache: Cache, ledger: Ledger) {
    this.cache = cache;
    this.ledger = ledger;
  }

  /** For when the call has its claim. From then on, the store learns at once if its caller gives up. */
  claimed(session: Session, call: Running, claim: string): void {
    const { route } = call;
    call.claim = claim;
    if (call.cancelled) this.giveUp(call);
    if (session.isShared) void this.cache.write(["claim", session.id, call.id], claim, flightLimit(route));
  }

  /** Makes a request that is not guarded known, until the result is called. */
  add(session: Session, call: Running): () => void {
    const { bySession } = this;
    const calls = bySession.get(session.id) ?? new Set();
    bySession.set(session.id, calls.add(call));
    return () => calls.delete(call) && calls.size === 0 && bySession.delete(session.id);
  }

  giveUp(call: Running): void {
    call.cancelled = true;
    if (call.claim !== undefined) this.ledger.mark(call.claim, call.route, "lost");
  }

  /** What shields a call while it runs, and what tells afterwards what its caller did meanwhile. */
  shield(
    session: Session,
    route: Route,
    call: Running,
  ): Pick<ParsedWrite, "around" | "cancelled" | "declined" | "stopped"> {
    const { cache } = this;
    const around = async <T>(run: () => Promise<T>): Promise<T> => {
      const remove = this.add(session, call);
      // The cancellation may reach another gateway.
      const noted =
        session.isShared &&
        cache.write(
          ["running", session.id, call.id],
          route.onCancel === "finish",
          route.wait + flightLimit(route),
        );
      const work = run();
      call.ended = Promise.allSettled([work, noted]);
      await call.ended;
      remove();
      return work;
    };
    const cancelled = async (): Promise<boolean> => {
      const note = session.isShared ? await cache.read(["cancelled", session.id, call.id]) : { value: false };
      return call.cancelled || note === undefined || note.value === true;
    };
    return { around, cancelled, declined: () => call.declined, stopped: call.stop?.signal };
  }

  /** Notes that the caller no longer waits for this call. False if the server may be told so. */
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
        async (kind) => (await this.cache.read([kind, session.id, looseId(id)]))?.value,
      ),
    );
    if (typeof claim === "string") this.ledger.mark(claim, route, "lost");
    if (shielded !== undefined)
      await this.cache.write(["cancelled", session.id, looseId(id)], true, longestCallOn(route));
    // A call that was still being read a moment ago may have begun meanwhile.
    return cancelHere() ?? shielded === true;
  }

  /** Nothing says which call had asked, so among several it counts for none. */
  decline(session: Session): void {
    const calls = this.callsOf(session);
    if (calls.length === 1) calls[0].declined = true;
  }

  /** Hands the stream of a running call to a caller that resumes it. Undefined if the request is for no such stream. */
  resume({ headers }: Request, channel: Channel): Promise<void> | undefined {
    const eventId = headers.get("last-event-id") ?? "";
    const calls = this.bySession.get(headers.get("mcp-session-id") ?? "") ?? [];
    return [...calls].find(({ stream }) => stream?.hasSent(eventId))?.stream?.resumeFor(channel);
  }

  /** The caller is leaving. Resolves once the calls that this gateway has of its session have ended. */
  async endSession(id: string): Promise<void> {
    const calls = this.callsOf({ id });
    for (const call of calls) this.giveUp(call);
    await Promise.all(calls.map(({ ended }) => ended));
  }

  private callsOf({ id }: Pick<Session, "id">): Running[] {
    return [...(this.bySession.get(id) ?? [])];
  }
}

export function runningOf(
  call: Pick<ToolCall, "id" | "declines">,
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
