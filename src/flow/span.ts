import {
  type Context,
  context,
  createContextKey,
  propagation,
  type Span,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import type { Ms } from "../engine/policy.ts";
import type { Operation } from "./intent.ts";
import type { Summary } from "./summary.ts";

/** The request headers, in which a caller may name its own span as the parent. */
export interface CallersHeaders {
  get(name: string): string | undefined;
}

const tracer = trace.getTracer("writegate");
const GETTER = { get: (carrier: CallersHeaders, name: string) => carrier.get(name), keys: () => [] };

/** The key by which OpenTelemetry's SDK lets code turn instrumentation off. */
const SUPPRESS_TRACING = createContextKey("OpenTelemetry SDK Context Key SUPPRESS_TRACING");

/**
 * Runs `send`, which sends an HTTP request with these headers. If they already include a `traceparent`, OpenTelemetry's
 * automatic tracing of the HTTP client is turned off for this request. That tracing would add a second `traceparent`,
 * and the API would then ignore both.
 */
export function withOneTraceparent<Value>(headers: CallersHeaders, send: () => Value): Value {
  if (headers.get("traceparent") === undefined) return send();
  return context.with(context.active().setValue(SUPPRESS_TRACING, true), send);
}

/** One write, as a span of OpenTelemetry. It holds no header, target or body. */
export class WriteSpan {
  private readonly span: Span;
  private readonly context: Context;

  /** Starts a write's span. Returns undefined unless the program has registered an SDK that samples this write. */
  static start({ name, route }: Operation, startTime: Ms, carrier?: CallersHeaders): WriteSpan | undefined {
    // If a span is active, such as a web framework's, it becomes the parent. The active span already descends from the
    // caller's span, so the headers are not read.
    const active = context.active();
    const parent = carrier && !trace.getSpan(active) ? propagation.extract(active, carrier, GETTER) : active;
    const span = tracer.startSpan("write", { startTime }, parent);
    if (!span.isRecording()) return undefined;
    span.updateName(`write ${route.name ?? name}`).setAttribute("writegate.operation", name);
    return new WriteSpan(span, trace.setSpan(parent, span));
  }

  private constructor(span: Span, own: Context) {
    this.span = span;
    this.context = own;
  }

  /**
   * Sets the trace headers, such as `traceparent`, on the request to the API, so that the API's span becomes a child of
   * this one.
   */
  inject(set: (name: string, value: string) => void): void {
    propagation.inject(this.context, undefined, { set: (_carrier, name, value) => set(name, value) });
  }

  /** Makes this span the parent of those that `work` starts. */
  around<Value>(work: () => Value): Value {
    return context.with(this.context, work);
  }

  end({ verdict, outcome, attempt = 1, mode }: Summary): void {
    const { span } = this;
    if (!span.isRecording()) return;
    span.setAttributes({
      "writegate.verdict": verdict,
      "writegate.outcome": outcome,
      "writegate.attempt": attempt,
      "writegate.mode": mode,
    });
    if (outcome === "unknown") span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
  }
}
