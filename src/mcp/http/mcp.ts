import type { Body } from "../../http/body/body.ts";
import type { Channel, Request } from "../../http/channel.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import { jsonAnswer } from "../../http/message/problem-answer.ts";
import { proberOf } from "../../http/probe.ts";
import type { Codec, Conduct, Identify, Parsed, ParsedWrite, Protocol } from "../../http/protocol.ts";
import { normalizeResource } from "../../key/resource.ts";
import { NO_BYTES } from "../../util/bytes.ts";
import type { Incoming } from "../client.ts";
import type { Dispatcher } from "../dispatcher.ts";
import type { Asking, GuardedCall } from "../guarded-call.ts";
import type { Running } from "../running.ts";
import { ask } from "./ask.ts";
import { JSON_RPC, ToolCodec } from "./codec.ts";
import { inspectMcp } from "./inspect.ts";
import { watching } from "./watch.ts";

/** MCP over Streamable HTTP. */
export class Mcp implements Protocol {
  readonly onlyWrites = false;
  private readonly dispatcher: Dispatcher;
  private readonly codecs = new WeakMap<Running, ToolCodec>();

  constructor(dispatcher: Dispatcher) {
    this.dispatcher = dispatcher;
  }

  codecFor(): Codec {
    return JSON_RPC;
  }

  /**
   * Hands a running call's event stream to a caller that resumes it with Last-Event-ID. Returns undefined if no running
   * call has sent that event.
   */
  resume({ headers }: Request, channel: Channel): Promise<void> | undefined {
    const eventId = headers.get("last-event-id") ?? "";
    const calls = this.dispatcher.calls.callsOf({ id: headers.get("mcp-session-id") ?? "" });
    const streams = calls.map((call) => this.codecs.get(call)?.stream);
    return streams.find((stream) => stream?.hasSent(eventId))?.resumeFor(channel);
  }

  async parse(request: Request, body: Body, identify: Identify): Promise<Parsed> {
    if (request.method === "DELETE") {
      await this.dispatcher.calls.endSession(request.headers.get("mcp-session-id") ?? "");
      return { kind: "pass", outlivesCaller: true };
    }
    const dispatch = await this.dispatcher.read(incomingOf(request, body, identify));
    switch (dispatch.kind) {
      case "pass":
        return { ...dispatch, relay: dispatch.watcher && watching(dispatch.watcher) };
      case "ignore": {
        const headers = new HeaderList(["Content-Length", "0", "Write-Cancellation", "ignored"]);
        return {
          kind: "respond",
          answer: async () => ({ response: { status: 202, headers, body: NO_BYTES } }),
        };
      }
      case "refuse": {
        const codec = dispatch.answers
          ? new ToolCodec(request.target, dispatch.operation.route, dispatch.answers)
          : JSON_RPC;
        return { ...dispatch, operation: { ...dispatch.operation, codec } };
      }
      case "respond":
        return { kind: "respond", answer: async () => ({ response: jsonAnswer(200, dispatch.text) }) };
      case "allow":
        return {
          kind: "respond",
          operation: { ...dispatch.operation, codec: JSON_RPC },
          answer: () =>
            dispatch.answer().then(({ text, summary }) => ({
              response: jsonAnswer(200, text),
              summary: { ...summary, status: 200 },
            })),
        };
      case "write":
        return this.write(request, dispatch.call);
    }
  }

  private write(request: Request, call: GuardedCall): ParsedWrite {
    const { intent, answers, running } = call;
    const codec = new ToolCodec(request.target, running.route, answers, call);
    this.codecs.set(running, codec);
    const askingOver = (channel: Channel): Asking => ({
      ask: (question) => ask(channel, request, answers.call, question),
      prober: proberOf(channel, intent, this.dispatcher.log),
    });
    const conduct: Conduct = {
      run: (write, execute, channel, delivery, asks) =>
        call.run(write, execute, delivery, asks ? askingOver(channel) : undefined),
      declined: () => running.declined,
      stopped: running.stop?.signal,
      // `wantsResultType` is true for protocol version 2026-07-28 or later, where a client cancels by disconnecting.
      stopsByHangingUp: answers.call.wantsResultType,
    };
    return { ...intent, kind: "write", operation: { ...intent.operation, codec }, conduct };
  }
}

function incomingOf(request: Request, body: Body, identify: Identify): Incoming {
  const { headers, route, target } = request;
  const named = headers.get("mcp-session-id");
  return {
    route,
    resource: normalizeResource(target),
    server: route.api ?? route.upstream.host,
    inspect: (known) => body.inspect(inspectMcp, request, known),
    identify,
    async session() {
      if (named) return { id: named, isShared: true };
      const { tenant, caller } = await identify(route);
      return { id: `\n${tenant}${caller}`, isShared: false };
    },
  };
}
