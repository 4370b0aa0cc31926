import type { Probe } from "../../config/probe.ts";
import { bodyLimitOf, type Route, Routes } from "../../config/routes.ts";
import { delay } from "../../config/values.ts";
import type { Ms } from "../../core/policy.ts";
import { JsonDocument } from "../../json/document.ts";
import { bodyBytes } from "../../key/body-bytes.ts";
import type { Channel, Reservation, Response, UpstreamCall, UpstreamRequest } from "../../message/channel.ts";
import { tooLarge } from "../../message/explain.ts";
import { HeaderList } from "../../message/header-list.ts";
import { LocalCall } from "../../message/local-call.ts";
import { LocalReply } from "../../message/local-reply.ts";
import { Refusal } from "../../message/problems.ts";
import { headerForm } from "../../message/request-id.ts";
import { NotApplied, WriteRefused } from "./errors.ts";
import type { Host } from "./host.ts";

/** A value once it has been through JSON. */
export type AsJson<Value> = Value extends { toJSON(): infer Json }
  ? Json
  : Value extends (...args: never[]) => unknown
    ? undefined
    : Value extends object
      ? { [Name in keyof Value]: AsJson<Value[Name]> }
      : Value;

export interface OnceOptions<Value> {
  /** What is done. A route `POST /refund` gives the operation `refund` its options. */
  readonly operation: string;
  /** What it is done with. It is keyed as its JSON. */
  readonly input?: unknown;
  /** The same for each run of one job. Without it, only the content counts. */
  readonly requestId?: string | number;
  /** Whom it is done for. Default: one caller for all. */
  readonly caller?: string | number;
  /** Looks for the work of an attempt whose outcome is unknown: its value, or undefined or null if there is none. */
  readonly check?: () => Value | undefined | null | Promise<Value | undefined | null>;
  /** How long that outcome must have been unknown before an absence counts, such as "30s". Default: `timeout`. */
  readonly after?: string | number;
}

export interface OnceResult<Value> {
  readonly value: AsJson<Value>;
  /** The function was not called now. */
  readonly replayed: boolean;
}

/** `requestId` is the same for every attempt of one write, so the function can hand it to an API that honours it. */
export type Work<Value> = (attempt: { readonly requestId: string }) => Value | Promise<Value>;

const CALLER = "x-caller";
/** No host has this name, so a function never collides with the request in whose handler it is called. */
const SITE = "the functions";
const OF_A_FUNCTION = {
  protocol: "http",
  annotate: "headers",
  caller: { headers: [CALLER], cookies: [] },
  probe: undefined,
  runLimit: 24 * 3_600_000,
} satisfies Partial<Route>;
const REFUSED = 422;
const FAILED = 500;

/** Guards calls of functions. Each is put to the guard as a POST of its input, which the function answers. */
export class Functions {
  private readonly host: Host;
  private readonly routes: Routes;
  /** Each of `routes`, as it holds for a function. */
  private readonly adapted = new Map<Route, Route>();

  constructor(host: Host) {
    const { config } = host;
    const defaults = { ...config.defaults, onDuplicate: config.defaults.onDuplicate ?? "replay" } as const;
    this.host = host;
    this.routes = new Routes({ ...config, defaults });
  }

  async once<Value>(options: OnceOptions<Value>, work: Work<Value>): Promise<OnceResult<Value>> {
    const { operation, input, requestId, caller = "" } = options ?? {};
    if (typeof operation !== "string" || operation === "" || typeof work !== "function")
      throw new TypeError('call once({ operation: "refund", input }, () => …), with a name and a function');
    const isBytes = ArrayBuffer.isView(input) || input instanceof ArrayBuffer;
    const body = bodyBytes(typeof input === "string" ? JSON.stringify(input) : input);
    const headers = new HeaderList([
      "Content-Type",
      isBytes ? "application/octet-stream" : "application/json",
      CALLER,
      `=${caller}`,
    ]);
    if (requestId != null) headers.add("Idempotency-Key", headerForm(String(requestId)));
    const target = `/${encodeURIComponent(operation)}`;
    const route = this.routeOf(target, options);

    const channel = new FunctionChannel(this.host, route, body, work, options.check);
    const request = {
      startedAt: performance.now(),
      method: "POST",
      target,
      action: operation,
      site: SITE,
      headers,
      route,
      addresses: [],
      peer: `pid:${process.pid}`,
    };
    await this.host.guard(request, channel);
    return channel.result() as OnceResult<Value>;
  }

  private routeOf(target: string, { check, after }: OnceOptions<unknown>): Route {
    const found = this.routes.find("POST", target);
    const route = this.adapted.get(found) ?? { ...found, ...OF_A_FUNCTION };
    this.adapted.set(found, route);
    const probe = { idFrom: "/id", after: after === undefined ? undefined : delayOf(after) } satisfies Probe;
    return check ? { ...route, probe } : route;
  }
}

function delayOf(after: string | number): Ms {
  const parsed = delay.safeParse(typeof after === "number" ? `${after}ms` : after);
  if (!parsed.success) throw new TypeError(`after: ${parsed.error.issues[0].message}`);
  return parsed.data;
}

class FunctionChannel implements Channel {
  readonly reply = new LocalReply((response, delivered) => {
    this.answer = { response, delivered };
  });
  readonly memory: Reservation;
  readonly draining: boolean;
  readonly callerWaits = true;
  private readonly route: Route;
  private readonly body: Uint8Array;
  private readonly work: Work<unknown>;
  private readonly find: (() => unknown) | undefined;
  private answer: { readonly response: Response; delivered(): void } | undefined;
  /** What the function did, if it was called. */
  private ran: { readonly value: unknown } | { readonly error: unknown } | undefined;

  constructor(
    host: Host,
    route: Route,
    body: Uint8Array,
    work: Work<unknown>,
    find: (() => unknown) | undefined,
  ) {
    this.memory = host.reserve();
    this.draining = host.draining;
    this.route = route;
    this.body = body;
    this.work = work;
    this.find = find;
  }

  result(): OnceResult<unknown> {
    const { ran, answer } = this;
    answer?.delivered();
    if (ran && "error" in ran) throw ran.error;
    if (ran) return { value: ran.value, replayed: false };
    const { response } = answer as NonNullable<typeof answer>;
    if (response.status >= 400) throw new WriteRefused(response);
    return { value: new JsonDocument(response.body).value, replayed: true };
  }

  async readBody(): Promise<Uint8Array> {
    const limit = bodyLimitOf(this.route);
    if (this.body.length > limit) throw new Refusal(tooLarge(limit));
    return this.body;
  }

  upstreamHeaders(): HeaderList {
    return new HeaderList();
  }

  send({ headers, maySend }: Pick<UpstreamRequest, "headers" | "maySend">): UpstreamCall {
    const call = new LocalCall();
    if (!call.begin(maySend)) return call;
    // A function cannot be broken off, so its value settles the write however late it comes.
    call.abort = () => undefined;
    void this.run(call, headers.get("write-request-id") ?? crypto.randomUUID());
    return call;
  }

  sendAsItComes(): UpstreamCall {
    return this.send({ headers: this.upstreamHeaders() });
  }

  async check(): Promise<Response | undefined> {
    const found = await this.find?.();
    return found == null
      ? undefined
      : { status: 200, headers: jsonHeaders(), body: Buffer.from(JSON.stringify(found) ?? "") };
  }

  countAsRead(): void {
    // Every call is a write.
  }

  private async run(call: LocalCall, requestId: string): Promise<void> {
    let value: unknown;
    try {
      value = await this.work({ requestId });
    } catch (error) {
      this.ran = { error };
      call.answer({
        status: error instanceof NotApplied ? REFUSED : FAILED,
        headers: jsonHeaders(),
        body: new Uint8Array(),
      });
      return;
    }
    try {
      const json = JSON.stringify(value) ?? "";
      this.ran = { value: json === "" ? undefined : JSON.parse(json) };
      call.answer({ status: 200, headers: jsonHeaders(), body: Buffer.from(json) });
    } catch {
      // It was applied, and is like an answer that was cut short: there is nothing to replay.
      this.ran = { value };
      call.start({ status: 200, headers: jsonHeaders() });
      call.finish("broken");
    }
  }
}

function jsonHeaders(): HeaderList {
  return new HeaderList(["Content-Type", "application/json"]);
}
