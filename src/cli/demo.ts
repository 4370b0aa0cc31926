import { randomBytes } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Fastify from "fastify";
import type { Gateway } from "../gateway.ts";

/** The demo's admin settings, unless the user gives others. */
export const DEMO_ADMIN = { listen: "127.0.0.1:0", token: randomBytes(12).toString("hex") };

export interface Demo {
  readonly url: string;
  /**
   * The path of the demo's store. It is a new file each time, because the demo API forgets its refunds when it stops,
   * and an old store would replay answers for refunds that no longer exist.
   */
  readonly store: string;
  close(): Promise<void>;
}

/**
 * Starts an API that does not stop duplicates. Each POST to /refunds makes a refund. Each POST to /payouts makes a
 * payout, and then drops the connection without an answer.
 */
export async function startDemo(): Promise<Demo> {
  const refunds: object[] = [];
  const payouts: object[] = [];
  const api = Fastify();
  api.get("/refunds", async () => refunds);
  api.post("/refunds", async (request, reply) => {
    const refund = { ...(request.body as object), id: `re_${refunds.length + 1}` };
    refunds.push(refund);
    return reply.code(201).send(refund);
  });
  api.get("/payouts", async () => payouts);
  api.post("/payouts", (request) => {
    payouts.push({ ...(request.body as object), id: `po_${payouts.length + 1}` });
    request.socket.resetAndDestroy();
  });
  const url = await api.listen({ host: "127.0.0.1", port: 0 });
  const folder = await mkdtemp(join(tmpdir(), "writegate-demo-"));
  const close = async (): Promise<void> => {
    await api.close();
    await rm(folder, { recursive: true, force: true });
  };
  return { url, store: join(folder, "writegate.db"), close };
}

export function demoTour({ url, adminUrl }: Gateway, adminToken: string | undefined): string {
  const curl = (path: string): string => `curl -w '\\n' ${url}${path}`;
  const post = (path: string, token: string, body: string, id?: string): string =>
    `${curl(path)} -H 'Authorization: Bearer ${token}'${id ? ` -H 'Idempotency-Key: ${id}'` : ""} -H 'Content-Type: application/json' -d '${body}'`;
  const body = '{"order":41,"cents":500}';
  const refund = post("/refunds", "billing", body, "refund-41");
  const payout = post("/payouts", "billing", '{"seller":7,"cents":9900}', "payout-7");

  // The admin token is printed only if the demo generated it. A token that the user chose may also be in use elsewhere.
  const token = adminToken === DEMO_ADMIN.token ? adminToken : undefined;
  const program = fileURLToPath(new URL("main.js", import.meta.url)).replaceAll("'", "'\\''");
  const writes = (args: string): string =>
    `${token ? `WRITEGATE_ADMIN_TOKEN=${token} ` : ""}node '${program}' writes ${args} --admin ${adminUrl}`;
  return `
The console is at ${adminUrl}/${token ? `#token=${token}` : ""}

Try these in another terminal.

# A refund: 201, with the id re_1
${refund}

# A retry with the same request id: a replay, marked "replayed": true
${refund}

# The same write without its id, and spelled another way: 409 self_duplicate, with the id re_1
${post("/refunds", "billing", '{"cents":5e2, "note":null, "order":41}')}

# The same write from another caller: 409 third_party_collision, and nothing about the first
${post("/refunds", "support", body)}

# What the API stored: one refund
${curl("/refunds")}

# A payout whose answer is lost: 502 upstream_lost. Its retry is held back: 409 outcome_unknown
${payout}
${payout}

# The API shows that it landed, as po_1. Say so in the console, or with the second line
${curl("/payouts")}
${writes("resolve payout-7 --applied --id po_1")}

# Now the retry gets its id, and nothing was paid twice
${payout}
`;
}
