import { once } from "node:events";
import { PassThrough } from "node:stream";
import express from "express";
import Fastify from "fastify";
import { createGuard } from "../../src/library.ts";
import { apis } from "./api.ts";

const SERVERS = {
  express: (guard, serve) => express().use(guard.middleware).use(serve).listen(0, "127.0.0.1"),
  async fastify(guard, serve) {
    const app = await Fastify().register(guard.fastify);
    app.removeAllContentTypeParsers();
    app.addContentTypeParser("*", (_request, _payload, done) => done(null));
    await app.all("*", ({ raw }, reply) => void serve(raw, responseFor(reply))).ready();
    return app.server.listen(0, "127.0.0.1");
  },
};

/** What a test's API writes to goes out through Fastify's own reply: whole if it comes in one piece, and else as a stream. */
function responseFor(reply) {
  const stream = new PassThrough().on("error", () => undefined);
  let isStream = false;
  const response = {
    writeHead(status, headers = {}) {
      reply.code(status).headers(headers);
      return response;
    },
    flushHeaders() {
      if (!isStream) reply.send(stream);
      isStream = true;
    },
    write(chunk, done) {
      response.flushHeaders();
      return stream.write(chunk, done);
    },
    end: (chunk) =>
      isStream ? stream.end(chunk) : reply.send(chunk === undefined ? chunk : Buffer.from(chunk)),
    // No ordinary answer is lost, so this one is taken out of Fastify's hands.
    destroy: () => (isStream ? stream.destroy(new Error("cut")) : reply.hijack().raw.destroy()),
    on: (...args) => reply.raw.on(...args),
  };
  return response;
}

/** In the place of a gateway in front of a test's API: that API's handler, behind the guard in a framework. */
export async function guardInside(framework, { upstream, ...settings }, outputs) {
  const guard = await createGuard({ drainTimeout: 0, ...settings }, outputs);
  const server = await SERVERS[framework](guard, apis.get(upstream).serve);
  if (!server.listening) await once(server, "listening");
  const close = () => guard.close().then(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, adminUrl: guard.adminUrl, close };
}
