import { once } from "node:events";
import { createServer } from "node:net";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { contentKey } from "../../src/key/index.ts";
import { answers, created, hangs } from "../support/api.ts";
import { certificate } from "../support/certificate.ts";
import { answerTo, open, wire } from "../support/client.ts";
import { guarded, newStore, received, startGateway } from "../support/gateway.ts";
import { scratch } from "../support/scratch.ts";

describe("what the API gets", () => {
  test("the caller's own bytes and target, behind the base path", async () => {
    const { api, another } = await guarded();
    const gate = await another({ upstream: `${api.url}/v1/`, ...newStore() });
    const body = '\ufeff{\r\n  "price": 1.50,\r\n  "name": "e\u0301"\r\n}';
    await gate.post("/a/%7e/../b?z=1&a=%2f", body);
    await gate.send("PROPFIND", "//x", "<a/>");
    expect([api.writes[0].url, api.writes[0].body.toString()]).toEqual(["/v1/a/%7e/../b?z=1&a=%2f", body]);
    expect([api.reads[0].url, api.reads[0].body.toString()]).toEqual(["/v1//x", "<a/>"]);
  });

  test("a compressed body as it was sent, which is keyed as its plain text", async () => {
    const { api, gate } = await guarded();
    const packed = gzipSync('{"a":1}');
    await gate.post("/a", packed, { headers: { "content-encoding": "GZIP" } });
    expect((await gate.post("/a", { a: 1 })).body.reason).toBe("self_duplicate");
    expect(api.writes.map(({ body }) => body)).toEqual([packed]);
  });

  test("a form once, though its boundary changes", async () => {
    const { api, gate } = await guarded();
    const body = new FormData();
    body.set("file", new Blob(["hello"]), "a.txt");
    const upload = async () => (await fetch(`${gate.url}/files`, { method: "POST", body })).status;
    expect([await upload(), await upload(), api.writes.length]).toEqual([201, 409, 1]);
  });

  test("a chunked body behind Expect: 100-continue, once", async () => {
    const { api, gate } = await guarded();
    const request = open(gate.url, "POST", "/a", { headers: { expect: "100-continue" } });
    await once(request, "continue");
    request.write('{"a":');
    expect((await answerTo(request.end("1}"))).status).toBe(201);
    expect((await gate.post("/a", { a: 1 })).status).toBe(409);
    expect(api.writes.map(({ body }) => body.toString())).toEqual(['{"a":1}']);
  });

  test("a write that offers an upgrade to h2c, guarded like any other", async () => {
    const { api, gate } = await guarded();
    const headers = { connection: "Upgrade, HTTP2-Settings", upgrade: "h2c", "http2-settings": "AAEAAEAA" };
    for (const status of [201, 409])
      expect((await gate.post("/a", { a: 1 }, { headers })).status).toBe(status);
    expect(api.writes.map(({ body, headers }) => [body.toString(), headers.upgrade])).toEqual([
      ['{"a":1}', undefined],
    ]);
  });

  test("only the path of a whole URL", async () => {
    const { api, gate } = await guarded();
    const { headers } = await gate.post(`${gate.url}/a?b=1`, "{}");
    expect(api.writes[0].url).toBe("/a?b=1");
    expect(headers["content-key"]).toBe(contentKey({ operation: "POST", resource: "/a?b=1", body: {} }));
  });

  test("each of two pipelined writes", async () => {
    const { api, gate } = await guarded();
    const connection = wire(gate.url);
    connection.socket.write(
      [1, 2].map((n) => `POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\n${n}`).join(""),
    );
    await expect.poll(() => connection.received.match(/201 Created/g)).toHaveLength(2);
    expect(api.writes).toHaveLength(2);
  });
});

describe.each(["GET", "POST"])("headers on a %s", (method) => {
  test("hop-by-hop ones stop at the gateway, and the rest keep their spelling", async () => {
    const { api, gate } = await guarded();
    const disposition = 'attachment; filename="caf\xe9.txt"';
    api.next(({ response }) =>
      response
        .writeHead(200, {
          Connection: "X-Inner",
          "X-Inner": "1",
          "Content-Disposition": disposition,
          "Content-Length": 2,
        })
        .end(Buffer.from("ok")),
    );
    const headers = {
      connection: "X-Hop",
      "x-hop": "1",
      te: "trailers",
      "proxy-authorization": "p",
      "X-Twice": ["a", "b"],
    };
    const answer = await gate.send(method, "/a", undefined, { headers });

    const [seen] = [...api.reads, ...api.writes];
    expect(Object.keys(seen.headers).filter((name) => /hop|^te$|proxy/.test(name))).toEqual([]);
    expect(seen.rawHeaders.join()).toContain("X-Twice,a,X-Twice,b");
    expect([answer.headers["x-inner"], answer.headers["content-disposition"]]).toEqual([
      undefined,
      disposition,
    ]);
  });

  test.each([
    [{}, "http", "shop.example"],
    [{ trustProxy: ["10.0.0.0/8"], preserveHost: true }, "http", "shop.example"],
    [{ trustProxy: true }, "https", "public.example"],
  ])("under %j, X-Forwarded-* say %s and %s", async (settings, proto, host) => {
    const { api, gate } = await guarded({}, settings);
    const headers = {
      host: "shop.example",
      "x-forwarded-for": "192.0.2.1",
      "x-forwarded-proto": "https",
      "x-forwarded-host": "public.example",
    };
    await gate.send(method, "/a", undefined, { headers });
    expect([...api.reads, ...api.writes][0].headers).toMatchObject({
      host: settings.preserveHost ? "shop.example" : `127.0.0.1:${api.port}`,
      "x-forwarded-for": "192.0.2.1, 127.0.0.1",
      "x-forwarded-proto": proto,
      "x-forwarded-host": host,
    });
  });
});

describe("reads", () => {
  test("stream, and end at the API when the caller leaves", async () => {
    const { api, gate } = await guarded();
    let closed = false;
    api.next(({ response }) => {
      response.writeHead(200, { "Content-Type": "text/event-stream" }).write("data: 1\n\n");
      response.on("close", () => {
        closed = true;
      });
    });
    const [response] = await once(open(gate.url, "GET", "/events").end(), "response");
    expect(String(await once(response, "data"))).toBe("data: 1\n\n");
    response.destroy();
    await expect.poll(() => closed).toBe(true);
  });

  test.each([[{}], [{ Connection: "close" }]])("keep to the pace of a slow caller (%j)", async (headers) => {
    const { api, gate } = await guarded();
    const size = 64 * 2 ** 20;
    const chunks = Array(1024).fill(Buffer.alloc(size / 1024));
    api.next(({ response }) => {
      const source = new Readable({ read: () => source.push(chunks.pop() ?? null) });
      source.pipe(response.writeHead(200, { "Content-Length": size, ...headers }));
    });
    const [response] = await once(open(gate.url, "GET", "/file").end(), "response");
    // The gateway and the API share this event loop. If they serve ten other requests and move no chunk, the download is paused.
    for (let left = -1; left !== chunks.length; ) {
      left = chunks.length;
      for (let requests = 0; requests < 10; requests++) await gate.get("/other");
    }
    expect(chunks.length).toBeGreaterThan(0);
    expect((await buffer(response)).length).toBe(size);
  });

  test.each([
    ["HEAD", 200],
    ["GET", 304],
  ])("%s with a %i keeps its length and has no body", async (method, status) => {
    const { api, gate } = await guarded();
    api.next(({ response }) => response.writeHead(status, { "Content-Length": 12 }).end());
    expect(await gate.send(method, "/a")).toMatchObject({
      status,
      text: "",
      headers: { "content-length": "12" },
    });
  });

  test("fail with a problem that may be retried", async () => {
    const { api, gate } = await guarded({ timeout: "100ms" }, {}, { usually: hangs });
    expect((await gate.get("/a")).body).toMatchObject({ reason: "upstream_timeout", retryable: true });
    api.stop();
    expect((await gate.get("/a")).body).toMatchObject({ reason: "upstream_unreachable", retryable: true });
  });
});

describe("WebSockets", () => {
  test("carry messages both ways, and end at a shutdown", async () => {
    const { api, gate } = await guarded();
    new WebSocketServer({ server: api.server, path: "/live" }).on("connection", (socket) => {
      socket.send("hello");
      socket.on("message", (data) => socket.send(`echo ${data}`));
    });
    const socket = new WebSocket(`${gate.url}/live`, ["chat"]);
    expect(String((await once(socket, "message"))[0])).toBe("hello");
    socket.send("ping");
    expect([String((await once(socket, "message"))[0]), socket.protocol]).toEqual(["echo ping", "chat"]);
    await Promise.all([gate.close(), once(socket, "close")]);
  });

  test("pass the API's refusal on", async () => {
    const { gate } = await guarded({}, {}, { usually: answers(401, { error: "who?" }) });
    const [, response] = await once(new WebSocket(`${gate.url}/live`), "unexpected-response");
    expect([response.statusCode, String(await buffer(response))]).toEqual([401, '{"error":"who?"}']);
  });
});

describe("TLS", () => {
  test("on both sides, with a custom CA", async () => {
    const tls = await certificate();
    const files = { cert: scratch("cert.pem", tls.cert), key: scratch("key.pem", tls.key) };
    const { api, gate } = await guarded(
      {},
      { upstreamCa: files.cert, tls: files, preserveHost: true },
      { tls },
    );
    expect(
      (await gate.post("/a", "{}", { ca: tls.cert, servername: "", headers: { host: "shop.example" } }))
        .status,
    ).toBe(201);
    expect(api.writes[0].headers).toMatchObject({ host: "shop.example", "x-forwarded-proto": "https" });
  });

  test.each([
    ["an unknown CA", false, "DEPTH_ZERO_SELF_SIGNED_CERT"],
    ["a name that only the caller's Host matches", true, "ERR_TLS_CERT_ALTNAME_INVALID"],
  ])("refuses %s, with nothing sent", async (_name, trusted, cause) => {
    const tls = await certificate([{ type: 2, value: "shop.example" }]);
    const { api, gate } = await guarded(
      {},
      { upstreamCa: trusted ? tls.cert : undefined, preserveHost: true },
      { tls },
    );
    const { body } = await gate.post("/a", "{}", { headers: { host: "shop.example" } });
    expect([body.reason, body.detail, api.writes]).toEqual([
      "upstream_unreachable",
      expect.stringContaining(cause),
      [],
    ]);
  });

  test("a handshake that outlasts the timeout has applied nothing", async () => {
    const silent = createServer((socket) => onTestFinished(() => void socket.destroy())).listen(
      0,
      "127.0.0.1",
    );
    await once(silent, "listening");
    const gate = await startGateway({
      upstream: `https://127.0.0.1:${silent.address().port}`,
      ...newStore(),
      defaults: { timeout: "200ms" },
    });
    expect((await gate.post("/a", "{}")).headers["write-outcome"]).toBe("not-applied");
    silent.close();
  });
});

describe("idle connections", () => {
  test("that the API closes just as a write comes cause no resend", async () => {
    const { api, gate } = await guarded({}, { upstreamKeepAlive: "1h" });
    api.next(({ request, ...exchange }) => {
      request.socket.prependListener("data", () => request.socket.destroy());
      created(exchange);
    });
    await gate.post("/a", { n: 1 });
    const crossed = await gate.post("/a", { n: 2 });
    expect([crossed.body.reason, crossed.headers["write-outcome"], api.connections]).toEqual([
      "upstream_lost",
      "unknown",
      1,
    ]);
  });

  test("are closed by the gateway first, once the API has been seen to close one", async () => {
    const { api, gate } = await guarded({}, { upstreamKeepAlive: "1h" });
    api.server.keepAliveTimeout = 0;
    const sockets = [];
    api.server.on("connection", (socket) => sockets.push(socket));
    await gate.post("/a", { n: 1 });
    await once(sockets[0].end(), "close");
    expect((await gate.post("/a", { n: 2 })).status).toBe(201);
    await expect.poll(() => sockets[1].destroyed).toBe(true);
  });

  test.each([
    ["1h", true],
    [0, false],
  ])("under upstreamKeepAlive %s are reused: %s", async (upstreamKeepAlive, reused) => {
    const { api, gate } = await guarded({}, { upstreamKeepAlive });
    for (let n = 0; n < 6; n++) await gate.post("/a", { n });
    await received(api, 6);
    expect(api.connections < 6).toBe(reused);
  });
});

describe("CORS", () => {
  const origin = "https://app.example.com";
  const cors = { origins: ["HTTPS://App.example.com/"], credentials: true };

  test("lets a listed origin send a request id, and read every answer", async () => {
    const { api, gate } = await guarded({}, { cors });
    const asking = {
      origin,
      "access-control-request-method": "PATCH",
      "access-control-request-headers": "idempotency-key",
    };
    expect(await gate.send("OPTIONS", "/a", undefined, { headers: asking })).toMatchObject({
      status: 204,
      headers: {
        "access-control-allow-origin": origin,
        "access-control-allow-methods": "PATCH",
        "access-control-allow-headers": "idempotency-key",
      },
    });
    api.next(
      answers(201, {}, { "Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "X-Own" }),
    );
    for (const [body, exposed] of [
      ["{}", "X-Own, Content-Key"],
      ["{}", "Idempotent-Replayed"],
      ["{oops", "Retry-After"],
    ]) {
      expect((await gate.post("/a", body, { headers: { origin } })).headers).toMatchObject({
        "access-control-allow-origin": origin,
        "access-control-allow-credentials": "true",
        "access-control-expose-headers": expect.stringContaining(exposed),
        vary: "Origin",
      });
    }
  });

  test("leaves any other origin to the API", async () => {
    const { api, gate } = await guarded({}, { cors });
    const headers = { origin: "https://other.example", "access-control-request-method": "POST" };
    expect(
      (await gate.send("OPTIONS", "/a", undefined, { headers })).headers["access-control-allow-origin"],
    ).toBeUndefined();
    expect(api.reads).toHaveLength(1);
  });
});
