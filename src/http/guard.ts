import { NO_REKEYINGS, type Rekeyings, type Write } from "../engine/write.ts";
import { SHUTTING_DOWN } from "../flow/explain.ts";
import type { RunEngine } from "../flow/flow.ts";
import { type Problem, ProblemError, setting } from "../flow/problem.ts";
import { BufferedBody } from "./body/inspector.ts";
import type { Channel, Request } from "./channel.ts";
import { timelessKeyOf } from "./evidence.ts";
import { Exchange, type HttpServices } from "./exchange.ts";
import { forward } from "./forward.ts";
import { Observer } from "./observe.ts";
import { pass, sendUnchanged } from "./pass.ts";
import { proberOf } from "./probe.ts";
import { type Parsed, type ParsedWrite, refused } from "./protocol.ts";
import { rekeyingsOfRequest, writeOfRequest } from "./write.ts";

const ANONYMOUS =
  "a write came without credentials, so its caller is known only by its address. " +
  "Callers behind one address count as one: see `caller` and `trustProxy` in docs/settings.md";

const STORE_OF_ANOTHER_API: Problem = {
  reason: "store_unavailable",
  detail: `The gateway's store may belong to another API, so nothing was sent. Try again later.${setting("api")}`,
  retryable: true,
};

/**
 * Handles a request that may be a write, from its arrival until it has been answered. `docs/architecture.md` has a
 * diagram of the steps.
 */
export async function guard(deps: HttpServices, request: Request, channel: Channel): Promise<void> {
  const exchange = new Exchange(request, channel, deps);
  try {
    await serve(deps, exchange);
  } catch (error) {
    exchange.endWithBug();
    throw error;
  }
}

async function serve(deps: HttpServices, exchange: Exchange): Promise<void> {
  const { request, channel, protocol } = exchange;
  const streamed = protocol.parseHead?.(request);
  if (streamed) return pass(exchange, streamed, channel.sendAsItComes());
  // Under `mode: observe` nothing may be delayed, so the request is sent to the API while its body is still being read.
  const sent = request.route.mode === "observe" ? channel.sendAsItComes() : undefined;
  const observer = sent && protocol.onlyWrites ? new Observer(exchange, sent) : undefined;

  const parsed = orOversize(exchange, await parse(deps, exchange));
  if (parsed === undefined) return observer?.relayed();
  if (parsed.kind === "pass") {
    if (observer) return observer.note("forwarded", parsed.rule);
    return pass(exchange, parsed, sent ?? sendUnchanged(exchange, parsed.route));
  }
  exchange.operation = parsed.operation ?? exchange.operation;
  if (parsed.kind === "respond") {
    const { response, summary } = await parsed.answer();
    channel.reply.send(response);
    return summary && exchange.end(summary);
  }

  const { route } = parsed.operation;
  const others =
    parsed.kind === "write" ? deps.formerRoutes.routesOf(request.method, request.target, request.route) : [];
  const rekeyings = others.length > 0 ? await rekeyingsOfRequest(deps, exchange, others) : NO_REKEYINGS;
  if (sent) exchange.body = undefined;
  if (route.mode === "enforce") {
    if (parsed.kind === "refuse") return exchange.refuse(parsed.problem);
    if (channel.draining) return exchange.refuse(SHUTTING_DOWN);
    if (deps.formerRoutes.hasRival) return exchange.refuse(STORE_OF_ANOTHER_API);
    const write = begin(deps, exchange, parsed, rekeyings);
    return await exchange.enforce(runnerOf(deps, exchange, write, true), (attempt) =>
      forward(exchange, write, attempt),
    );
  }
  const relay = observer ?? new Observer(exchange, sent ?? sendUnchanged(exchange, route));
  if (parsed.kind === "refuse") return relay.note(parsed.problem.reason);
  const write = begin(deps, exchange, parsed, rekeyings);
  await exchange.observe(runnerOf(deps, exchange, write, false), (judged) =>
    relay.readOutcome(write, judged),
  );
  await relay.relayed();
}

/**
 * Reads the body and has the protocol classify the request. Returns undefined if the caller hangs up before the body
 * ends.
 */
async function parse({ inspector }: HttpServices, exchange: Exchange): Promise<Parsed | undefined> {
  const { request, channel, protocol } = exchange;
  try {
    if (channel.draining && protocol.onlyWrites && request.route.mode === "enforce")
      throw new ProblemError(SHUTTING_DOWN);
    const raw = await channel.readBody();
    if (raw instanceof Uint8Array && request.route.mode === "observe" && protocol.onlyWrites)
      exchange.timelessKey = timelessKeyOf(raw);
    exchange.body = raw && new BufferedBody(raw, inspector, channel.memory);
    return exchange.body && (await protocol.parse(request, exchange.body, exchange.identify));
  } catch (error) {
    return refused(exchange.operation, error);
  }
}

function orOversize(exchange: Exchange, parsed: Parsed | undefined): Parsed | undefined {
  if (parsed?.kind !== "refuse" || parsed.problem.reason !== "body_too_large") return parsed;
  const { onOversize, spools, mode } = parsed.operation.route;
  // Without a Content-Length, a body is found to be too large only while it is being read. If the route spools bodies,
  // part of the body is on disk by then.
  const wasSpooled = spools && mode !== "observe" && !exchange.request.headers.get("content-length");
  // An oversized body can be forwarded only if the bytes read so far are still in memory.
  if (onOversize !== "forward" || wasSpooled) return parsed;
  exchange.operation = parsed.operation;
  return { kind: "pass", route: parsed.operation.route, unguarded: true, outlivesCaller: true };
}

function begin(
  { log, receipts }: HttpServices,
  exchange: Exchange,
  parsed: ParsedWrite,
  rekeyings: Rekeyings,
): Write {
  const { request } = exchange;
  if (parsed.identity.anonymous && request.origin === undefined) log.warnOnce(ANONYMOUS);
  const write = writeOfRequest(request, exchange.arrivedAt, parsed, rekeyings, receipts.receiptFor(parsed));
  exchange.parsed = parsed;
  exchange.begin(write, request.startedAt, request.headers);
  return write;
}

/**
 * Returns the function that runs the write through the engine. `mayProbe` is false under `mode: observe`, where the
 * gateway sends the API no requests of its own.
 */
function runnerOf(
  { engine, log }: HttpServices,
  exchange: Exchange,
  write: Write,
  mayProbe: boolean,
): RunEngine {
  const { channel, delivery } = exchange;
  const parsed = exchange.parsed as ParsedWrite;
  return (execute) =>
    parsed.conduct
      ? parsed.conduct.run(write, execute, channel, delivery, mayProbe)
      : engine.run(write, execute, mayProbe ? proberOf(channel, parsed, log) : undefined);
}
