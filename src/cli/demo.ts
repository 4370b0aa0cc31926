import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Fastify from "fastify";

export interface Demo {
  readonly url: string;
  /** A new file each time, because the API forgets its refunds when it stops. */
  readonly store: string;
  close(): Promise<void>;
}

/** An API with no guard of its own: each POST makes a refund. */
export async function startDemo(): Promise<Demo> {
  const refunds: object[] = [];
  const api = Fastify();
  api.get("/refunds", async () => refunds);
  api.post("/refunds", async (request, reply) => {
    const refund = { ...(request.body as object), id: `re_${refunds.length + 1}` };
    refunds.push(refund);
    return reply.code(201).send(refund);
  });
  const url = await api.listen({ host: "127.0.0.1", port: 0 });
  const folder = await mkdtemp(join(tmpdir(), "writegate-demo-"));
  const close = async (): Promise<void> => {
    await api.close();
    await rm(folder, { recursive: true, force: true });
  };
  return { url, store: join(folder, "writegate.db"), close };
}

export function demoTour(gateway: string): string {
  const curl = `curl -w '\\n' ${gateway}/refunds`;
  const post = (token: string, body: string, more = ""): string =>
    `${curl} -H 'Authorization: Bearer ${token}'${more} -H 'Content-Type: application/json' -d '${body}'`;
  const body = '{"order":41,"cents":500}';
  const withId = post("billing", body, " -H 'Idempotency-Key: refund-41'");
  return `
Try these in another terminal.

# A refund: 201, with the id re_1
${withId}

# A retry with the same request id: a replay, marked "replayed": true
${withId}

# The same write without its id, and spelled another way: 409 self_duplicate, with the id re_1
${post("billing", '{"cents":5e2, "note":null, "order":41}')}

# The same write from another caller: 409 third_party_collision, and nothing about the first
${post("support", body)}

# What the API stored: one refund
${curl}
`;
}
