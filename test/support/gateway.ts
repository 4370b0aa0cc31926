import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Writable } from "node:stream";
import { expect, inject, onTestFinished, vi } from "vitest";
import { Waiters } from "../../src/engine/waiters.ts";
import { createGateway } from "../../src/index.ts";
import { endOfTurn } from "../../src/util/turn.ts";
import { adminAt } from "./admin.ts";
import { held, startApi } from "./api.ts";
import { clientOf, open } from "./client.ts";
import { scratch } from "./scratch.ts";

export function collector() {
  const stream = new Writable({
    write(chunk, _encoding, done) {
      stream.text += chunk;
      done();
    },
  });
  return Object.assign(stream, { text: "" });
}

/** Waits for `count` lines, since a line may follow its answer. */
export async function journalLines(text, count) {
  const lines = () => text().split("\n").slice(0, -1);
  await expect.poll(lines).toHaveLength(count);
  return lines().map((line) => JSON.parse(line));
}

/** An empty store. The scenarios run once on each kind, and their project says which. */
export function newStore() {
  if (process.env.TEST_STORE === "postgres")
    return { store: `${inject("postgresUrl")}?schema=${randomUUID()}` };
  const url = inject("redisUrls")?.[process.env.TEST_STORE];
  return { store: url ? `${url}?prefix=${randomUUID()}:` : scratch("writegate.db") };
}

export async function startGateway(settings) {
  const outputs = { journal: collector(), log: collector() };
  const gateway = process.env.TEST_FRAMEWORK
    ? await (await import("./frameworks.ts")).guardInside(process.env.TEST_FRAMEWORK, settings, outputs)
    : await createGateway({ listen: "127.0.0.1:0", drainTimeout: 0, ...settings }, outputs);
  onTestFinished(async () => {
    await gateway.close();
    expect(outputs.log.text).not.toContain("internal error");
  });
  const journal = (count) => journalLines(() => outputs.journal.text, count);
  const admin = gateway.adminUrl && adminAt(gateway.adminUrl);
  return { ...clientOf(gateway.url), close: gateway.close, outputs, journal, admin };
}

/** An API, and a gateway in front of it with these route options. `another` adds one on the same store. */
export async function guarded(defaults = {}, more = {}, apiOptions = {}) {
  const api = await startApi(apiOptions);
  const settings = { upstream: api.url, ...newStore(), defaults, ...more };
  const another = (changes) => startGateway({ ...settings, ...changes });
  return { api, gate: await another(), another, settings };
}

export const received = (api, count) => expect.poll(() => api.writes.length).toBe(count);

/** Returns a function that resolves once some request of this process is waiting for a write in flight. */
export function watchWaiters() {
  const waits = vi.spyOn(Waiters.prototype, "change");
  onTestFinished(() => waits.mockRestore());
  return () => expect.poll(() => waits.mock.calls.length).toBeGreaterThan(0);
}

/** Sends a write, and hangs up before the API, which has applied it, answers. `meanwhile` runs in between. */
export async function abandon(api, gate, path, body, options = {}, meanwhile = undefined) {
  const answer = held();
  api.next(answer);
  const count = api.writes.length + 1;
  const request = open(gate.url, "POST", path, options).on("error", () => undefined);
  request.end(JSON.stringify(body));
  await received(api, count);
  // The gateway ends its side only once it has seen the caller's end. A guard does not look until its handler has answered.
  await once(request.socket.end(), process.env.TEST_FRAMEWORK ? "finish" : "close");
  // An observing guard does look, the next time that the event loop reads its sockets.
  await endOfTurn().then(endOfTurn);
  await meanwhile?.();
  answer.release();
}
