import { NO_OTHER_VIEWS, type OtherViews, type Write } from "../core/write.ts";
import type { Gate, LiveAttempt, Verdict } from "../gate/gate.ts";
import { type Channel, onLeave, type Request } from "../message/channel.ts";
import { SHUTTING_DOWN } from "../message/explain.ts";
import { Refusal } from "../message/problems.ts";
import { BufferedBody } from "../protocols/inspect/inspector.ts";
import { type Parsed, type ParsedWrite, refused } from "../protocols/protocol.ts";
import { allow } from "./allow.ts";
import { Context, type Ending, type Executed, type GuardDeps, type Mode } from "./context.ts";
import { Enforcer, storedAnswer } from "./enforce.ts";
import { evidenceOf, timelessKeyOf } from "./evidence.ts";
import { Observer } from "./observe.ts";
import { pass, sendUnchanged } from "./pass.ts";
import { probe } from "./probe.ts";
import { otherViewsOf, writeOf } from "./write.ts";

const ANONYMOUS =
  "a write came without credentials, so its caller is known only by its address. " +
  "Callers behind one address count as one: see `caller` and `trustProxy` in docs/settings.md";

/** The life of a request that may be a write, over any transport. `docs/architecture.md` draws it. */
export async function guard(deps: GuardDeps, request: Request, channel: Channel): Promise<void> {
  const context = new Context(request, channel, deps);
  let ending: Ending;
  try {
    ending = await serve(deps, context);
    if (ending.line?.mode === "observe") context.evidence = await evidenceOf(context, ending.line);
  } catch (error) {
    context.end(context.internalError());
    throw error;
  }
  if (ending.line) context.end(ending.line);
  if (ending.rest) await ending.rest;
}

/** For a GET that resumes the stream of a guarded call. Undefined if it is for none, and is to pass. */
export function resume(
  { protocols }: GuardDeps,
  request: Request,
  channel: Channel,
): Promise<void> | undefined {
  return request.headers.get("last-event-id") ? protocols.mcp.resume(request, channel) : undefined;
}

async function serve(deps: GuardDeps, context: Context): Promise<Ending> {
  const { request, channel, protocol } = context;
  const streamed = protocol.parseHead?.(request);
  if (streamed) return pass(context, streamed, channel.sendAsItComes());
  // A route that only observes holds nothing back, so its request is on its way while it is read.
  const sent = request.route.mode === "observe" ? channel.sendAsItComes() : undefined;
  const observer = sent && protocol.onlyWrites ? new Observer(context, sent) : undefined;

  const parsed = orOversize(context, await parse(deps, context));
  if (parsed === undefined) return { rest: observer?.relayed() };
  if (parsed.kind === "pass") {
    if (observer) return observer.pass(parsed.rule);
    const call = sent ?? sendUnchanged(context, parsed.route);
    const noted = parsed.changesSession && deps.gate.noteCall(parsed.changesSession, request.route);
    if (noted && !sent) await noted;
    return pass(context, parsed, call);
  }
  if (parsed.kind === "allow") return allow(deps, context, parsed);
  if (parsed.kind === "respond") {
    channel.reply.send(parsed.response);
    return {};
  }

  context.operation = parsed.operation;
  const { route } = parsed.operation;
  const others = parsed.kind === "write" ? deps.peers.routesOf(request) : [];
  const views = others.length > 0 ? await otherViewsOf(deps, context, others) : NO_OTHER_VIEWS;
  if (sent) context.body = undefined;
  const observes = route.mode !== "enforce";
  const mode = observes
    ? (observer ?? new Observer(context, sent ?? sendUnchanged(context, route)))
    : new Enforcer(context);
  if (parsed.kind === "refuse") return mode.refuse(parsed.problem);
  if (channel.draining && !observes) return mode.refuse(SHUTTING_DOWN);
  const run = (): Promise<Ending> => runWrite(deps, context, parsed, mode, views);
  return await (parsed.around ? parsed.around(run) : run());
}

/** Undefined if the caller hangs up before the body ends. */
async function parse({ inspector }: GuardDeps, context: Context): Promise<Parsed | undefined> {
  const { request, channel, protocol } = context;
  try {
    if (channel.draining && protocol.onlyWrites && request.route.mode === "enforce")
      throw new Refusal(SHUTTING_DOWN);
    const raw = await channel.readBody();
    if (raw instanceof Uint8Array && request.route.mode === "observe" && protocol.onlyWrites)
      context.timelessKey = timelessKeyOf(raw);
    context.body = raw && new BufferedBody(raw, inspector, channel.memory);
    return context.body && (await protocol.parse(request, context.body, context.identify));
  } catch (error) {
    return refused(context.operation, error);
  }
}

function orOversize(context: Context, parsed: Parsed | undefined): Parsed | undefined {
  if (parsed?.kind !== "refuse" || parsed.problem.reason !== "body_too_large") return parsed;
  const { onOversize, spools, mode } = parsed.operation.route;
  // Of a body that outgrows its spool on the way, too much has been read to send it as it comes.
  const wasSpooled = spools && mode !== "observe" && !context.request.headers.get("content-length");
  if (onOversize !== "forward" || wasSpooled) return parsed;
  context.operation = parsed.operation;
  return { kind: "pass", route: parsed.operation.route, unguarded: true, outlivesCaller: true };
}

async function runWrite(
  { gate, log }: GuardDeps,
  context: Context,
  parsed: ParsedWrite,
  mode: Mode,
  views: OtherViews,
): Promise<Ending> {
  if (parsed.identity.anonymous && context.request.origin === undefined) log.warnOnce(ANONYMOUS);
  const params = parsed.content.probeParams;
  const write = writeOf(context.request, context.arrivedAt, parsed, views);
  context.delivery.cancelled = parsed.cancelled;
  context.parsed = parsed;
  context.write = write;
  const run = (): Promise<Verdict<Executed>> =>
    gate.run(
      write,
      (attempt) => {
        if (attempt.claim && parsed.onClaim) watchCaller(gate, context, write, attempt);
        return mode.execute(write, attempt);
      },
      params && mode.probes ? (first) => probe(context, params, first) : undefined,
    );
  let verdict = await run();
  if (mode.probes && "first" in verdict && write.session !== undefined) {
    const { key, record } = verdict.first;
    const answer = record.state === "applied" ? storedAnswer(verdict.first, context) : undefined;
    const failure = answer && (await context.operation.codec.failureOf?.(answer, context.channel));
    if (failure) {
      const isStored = await gate.failTask({ key, claim: record.claim }, failure, write.policy);
      verdict = isStored ? await run() : { kind: "store_unavailable", suspect: true };
    }
  }
  return verdict.kind === "executed" ? verdict.value.finish() : mode.stop(write, verdict);
}

/** The store learns at once that the caller of a tool has given up, so that its retry is not taken for an overlapping call. */
function watchCaller(gate: Gate, context: Context, write: Write, { claim = "", resends }: LiveAttempt): void {
  context.parsed?.onClaim?.({ key: resends?.key ?? write.key, claim });
  context.giveUp = () => gate.mark(claim, write.policy, "lost");
  onLeave(context.channel, context.giveUp);
}
