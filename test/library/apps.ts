import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { buffer, json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import serverlessExpress from "@codegenie/serverless-express";
import { getRequestListener } from "@hono/node-server";
import express5 from "express";
import express4 from "express4";
import Fastify from "fastify";
import { Hono } from "hono";
import serverless from "serverless-http";
import { onTestFinished } from "vitest";
import { ROOT } from "../support/process.ts";

// One shop, written as each framework's own documentation would write it. Without a guard, each is the same app unguarded.
//
// Each request is authenticated, passes an async step, has its body parsed, and is saved. Its path then says how it is answered.

export const FILE = `${ROOT}docs/store.md`;

export function newShop() {
  const shop = {
    rows: [],
    revoked: new Set(),
    /** A test may wait here. It is called in the async step, in the handler, and between the pieces of a stream. */
    at: () => sleep(1),
    admits: (authorization) => !shop.revoked.has(authorization),
    async save(order, by) {
      const id = shop.rows.push({ order, by });
      await shop.at("handler");
      if (order?.fails) throw new Error("after the commit");
      return { id, order, by };
    },
    async *pieces({ id }) {
      for (const piece of ["row ", id, " is ", "saved"]) {
        yield Buffer.from(String(piece));
        await shop.at("answer");
      }
    },
  };
  return shop;
}

function expressApp(express, shop, guard, { waits = true } = {}) {
  const app = express().set("env", "test");
  app.use((request, response, next) =>
    shop.admits(request.get("authorization")) ? next() : response.sendStatus(401),
  );
  if (guard) app.use(guard.middleware);
  if (waits) app.use((_request, _response, next) => void shop.at("hook").then(() => next()));
  const answering = (answer) => (request, response, next) =>
    shop.save(request.body, request.get("authorization")).then((row) => answer(response, row), next);
  return app
    .use(express.json())
    .post(
      "/orders",
      answering((response, row) => response.status(201).set("X-Shop", "open").json(row)),
    )
    .post(
      "/nothings",
      answering((response) => response.end()),
    )
    .post(
      "/streams",
      answering((response, row) => Readable.from(shop.pieces(row)).pipe(response.type("text"))),
    )
    .post(
      "/files",
      answering((response) => response.sendFile(FILE)),
    );
}

async function fastifyApp(shop, guard, options) {
  const app = Fastify(options);
  if (guard) await app.register(guard.fastify);
  const hooks = {
    onRequest: () => shop.at("hook"),
    preHandler: async ({ headers }, reply) =>
      shop.admits(headers.authorization) ? undefined : reply.code(401).send(),
  };
  const save = ({ body, headers }) => shop.save(body, headers.authorization);
  app.post("/orders", hooks, async (request, reply) => {
    reply
      .code(201)
      .header("X-Shop", "open")
      .send(await save(request));
  });
  app.post("/nothings", hooks, async (request) => void (await save(request)));
  app.post("/streams", hooks, async (request, reply) =>
    reply.type("text/plain").send(Readable.from(shop.pieces(await save(request)))),
  );
  app.post("/files", hooks, (request, reply) =>
    save(request).then(() => reply.type("text/markdown").send(createReadStream(FILE))),
  );
  await app.ready();
  return app.routing;
}

function nodeApp(shop, guard) {
  const handle = async (request, response) => {
    await shop.at("hook");
    const row = await shop.save(await json(request), request.headers.authorization);
    if (request.url === "/nothings") response.end();
    else if (request.url === "/streams") Readable.from(shop.pieces(row)).pipe(response);
    else if (request.url === "/files") createReadStream(FILE).pipe(response);
    else
      response
        .writeHead(201, { "Content-Type": "application/json", "X-Shop": "open" })
        .end(JSON.stringify(row));
  };
  return (request, response) => {
    const next = () => handle(request, response).catch(() => response.writeHead(500).end());
    if (!shop.admits(request.headers.authorization)) response.writeHead(401).end();
    else if (guard) guard.middleware(request, response, next);
    else next();
  };
}

function honoApp(shop) {
  const save = async ({ req }) => shop.save(await req.json(), req.header("authorization"));
  const streamOf = (source) => Readable.toWeb(Readable.from(source));
  return new Hono()
    .onError((_error, context) => context.text("failed", 500))
    .use((_context, next) => shop.at("hook").then(next))
    .post("/orders", async (context) => context.json(await save(context), 201, { "X-Shop": "open" }))
    .post("/nothings", async (context) => (await save(context)) && context.body(null))
    .post("/streams", async (context) => context.body(streamOf(shop.pieces(await save(context)))))
    .post(
      "/files",
      async (context) => (await save(context)) && context.body(streamOf(createReadStream(FILE))),
    );
}

/** Hono's own replacements for Request and Response would stay for all other tests. */
const honoListener = (fetch) => getRequestListener(fetch, { overrideGlobalObjects: false });

/** Stands in for API Gateway, which has the whole request before it calls the function. */
const behindApiGateway = (lambda) => async (request, response) => {
  const body = await buffer(request).catch(() => undefined);
  if (body === undefined) return;
  const { method, url: path, headers } = request;
  const requestContext = { stage: "$default", http: { method, path, sourceIp: "203.0.113.7" } };
  const event = {
    version: "2.0",
    rawPath: path,
    rawQueryString: "",
    headers,
    requestContext,
    body: String(body),
    isBase64Encoded: false,
  };
  const answer = await lambda(event, {});
  response
    .writeHead(answer.statusCode, answer.headers)
    .end(answer.body, answer.isBase64Encoded ? "base64" : "utf8");
};

export const APPS = {
  "Express 4": (shop, guard) => expressApp(express4, shop, guard),
  "Express 5": (shop, guard) => expressApp(express5, shop, guard),
  Fastify: fastifyApp,
  "node:http": nodeApp,
  "Hono, with guard.handler"(shop, guard) {
    const { fetch } = honoApp(shop);
    const handler = guard ? guard.handler(fetch) : fetch;
    return honoListener((request, env) =>
      shop.admits(request.headers.get("authorization"))
        ? handler(request, env)
        : new Response(null, { status: 401 }),
    );
  },
  "Hono, behind guard.middleware"(shop, guard) {
    const listener = honoListener(honoApp(shop).fetch);
    return (request, response) => {
      if (!shop.admits(request.headers.authorization)) response.writeHead(401).end();
      else if (guard) guard.middleware(request, response, () => listener(request, response));
      else listener(request, response);
    };
  },
  "serverless-http": (shop, guard) => behindApiGateway(serverless(expressApp(express5, shop, guard))),
  // Under this adapter Express 5 parses no body after an async step, with or without a guard.
  "@codegenie/serverless-express": (shop, guard) =>
    behindApiGateway(serverlessExpress({ app: expressApp(express5, shop, guard, { waits: false }) })),
};

export async function listening(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
