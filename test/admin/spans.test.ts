import { expect, test } from "vitest";
import { ROOT, run } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const [TRACE, CALLER] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];

// An SDK is registered for the whole process, so this runs in one of its own.
const program = (store) => `
  import { once } from "node:events";
  import { createServer } from "node:http";
  import { context, propagation, trace } from "@opentelemetry/api";
  import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
  import { createGateway } from "writegate";
  import { createGuard } from "writegate/guard";
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  const tracer = trace.getTracer("shop");
  const api = createServer((request, response) => {
    tracer.startSpan("api", {}, propagation.extract(context.active(), request.headers)).end();
    response.writeHead(request.url === "/fails" ? 500 : 201).end("{}");
  });
  await once(api.listen(0, "127.0.0.1"), "listening");
  const settings = { store: ${JSON.stringify(store)} };
  const upstream = "http://127.0.0.1:" + api.address().port;
  const gateway = await createGateway({ ...settings, upstream, listen: "127.0.0.1:0", routes: [{ match: "POST /refunds" }] }, { journal: process.stderr });
  const headers = { traceparent: "00-${TRACE}-${CALLER}-01", authorization: "Bearer s3cret", "idempotency-key": "K1" };
  for (const path of ["/refunds?api_key=s3cret", "/refunds?api_key=s3cret", "/fails"])
    await (await fetch(gateway.url + path, { method: "POST", headers, body: "s3cret" })).text();
  await gateway.close();
  const guard = await createGuard(settings);
  await guard.once({ operation: "credit", input: "s3cret" }, () => tracer.startSpan("work").end());
  await guard.close();
  console.log(JSON.stringify(exporter.getFinishedSpans().map(({ name, attributes, status, events, parentSpanContext, ...span }, at, all) => ({
    name, attributes, events, status: status.code,
    trace: all[at].spanContext().traceId,
    parent: all.find((other) => other.spanContext().spanId === parentSpanContext?.spanId)?.name ?? parentSpanContext?.spanId,
  }))));
  api.close();`;

const instrumented = (store) => `
  import { once } from "node:events";
  import { createServer, request } from "node:http";
  import { UndiciInstrumentation } from "@opentelemetry/instrumentation-undici";
  import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
  import { createGateway } from "writegate";
  import { createGuard } from "writegate/guard";
  new NodeTracerProvider().register();
  new UndiciInstrumentation().enable();
  const seen = [];
  const api = createServer(({ headersDistinct }, response) => {
    seen.push(headersDistinct.traceparent?.map((value) => value.includes("${TRACE}")));
    response.end("{}");
  });
  await once(api.listen(0, "127.0.0.1"), "listening");
  const settings = { store: ${JSON.stringify(store)} };
  const upstream = "http://127.0.0.1:" + api.address().port;
  const gateway = await createGateway({ ...settings, upstream, listen: "127.0.0.1:0" }, { journal: process.stderr });
  const traced = { traceparent: "00-${TRACE}-${CALLER}-01" };
  for (const [method, headers] of [["POST", traced], ["GET", traced], ["PUT", {}], ["GET", {}]])
    await once(request(gateway.url, { method, headers, agent: false }).end(), "response").then(([answer]) => answer.resume());
  await gateway.close();
  const guard = await createGuard(settings);
  await (await guard.fetch(upstream, { method: "POST", headers: traced })).text();
  await guard.close();
  console.log(JSON.stringify(seen));
  api.close().closeAllConnections();`;

test("under undici's instrumentation, the API gets one traceparent, in its caller's trace", async () => {
  const { stdout, stderr } = await run(
    process.execPath,
    ["--input-type=module", "-e", instrumented(scratch("writes.db"))],
    { cwd: ROOT },
  );
  expect(stdout.trim(), stderr).toBe("[[true],[true],[false],[false],[true]]");
});

test("with OpenTelemetry's SDK, a write's span lies between its caller's and the API's, and holds no secret", async () => {
  const { stdout, stderr } = await run(
    process.execPath,
    ["--input-type=module", "-e", program(scratch("writes.db"))],
    { cwd: ROOT },
  );
  expect(stdout, stderr).toMatch(/^(?!.*s3cret)\[/);
  const spans = JSON.parse(stdout);
  expect(
    spans.map(({ name, parent, attributes, status }) => [
      name,
      parent,
      attributes["writegate.verdict"],
      attributes["writegate.outcome"],
      status,
    ]),
  ).toEqual([
    ["api", "write POST /refunds", undefined, undefined, 0],
    ["write POST /refunds", CALLER, "forwarded", "applied", 0],
    ["write POST /refunds", CALLER, "replayed", "applied", 0],
    ["api", "write POST", undefined, undefined, 0],
    ["write POST", CALLER, "forwarded", "unknown", 2],
    ["work", "write credit", undefined, undefined, 0],
    ["write credit", undefined, "forwarded", "applied", 0],
  ]);
  expect(spans.filter(({ trace }) => trace === TRACE)).toHaveLength(5);
});
