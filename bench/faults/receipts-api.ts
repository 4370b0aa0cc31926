import type { IncomingMessage, ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { RECEIPTS_SQL } from "../../src/store/receipts/schema.ts";
import type { PostgresServer } from "../../test/support/postgres-farm.ts";
import { quietPort } from "../../test/support/redis-farm.ts";
import { CountingApi, FAULT_RATE, type Row } from "./api.ts";

const FAULTS = [
  "503 before the commit",
  "reset, and it goes on",
  "reset while it holds its receipt",
  "its database connection breaks in the commit",
  "503 after the commit",
  "reset after the commit",
  "409 after the commit",
] as const;

/** The same API with its rows in Postgres, and a receipt in each transaction. */
export class ReceiptsApi extends CountingApi {
  /** The server that is the primary now. */
  postgres: PostgresServer;
  /** The rows that a failover has lost. The API had committed them, so their callers may have been told of them. */
  readonly lostRows: Row[] = [];
  private readonly pool: pg.Pool;
  /** A sequence would give ids out again after a failover. */
  private lastId = 0;
  private hasSucceeded = false;

  constructor(postgres: PostgresServer) {
    super(true);
    this.postgres = postgres;
    this.pool = new pg.Pool({ connectionString: postgres.url, max: 32 }).on("error", () => undefined);
    this.pool.on("connect", (client) => client.on("error", () => undefined));
  }

  override async listen(): Promise<string> {
    await this.postgres.sql(`${RECEIPTS_SQL};
      CREATE TABLE rows (id integer, caller text, job integer)`);
    return super.listen();
  }

  override storedRows(): Promise<Row[]> {
    return this.postgres.sql<Row>("SELECT * FROM rows");
  }

  /** Stops a standby's replication for a while, kills the primary, and puts the standby at its address. */
  async failOver(standby: PostgresServer, lag: number): Promise<void> {
    const primary = this.postgres;
    const { port } = primary;
    await standby.sql("ALTER SYSTEM SET primary_conninfo = ''");
    await standby.sql("SELECT pg_reload_conf()");
    await sleep(lag);
    await primary.kill();
    await standby.sql("SELECT pg_promote()");
    const kept = new Set((await standby.sql<Row>("SELECT id FROM rows")).map(({ id }) => id));
    await standby.kill("SIGINT");
    this.postgres = await Object.assign(standby, { port }).start();
    // The old primary is started elsewhere, only to learn what it alone has.
    await Object.assign(primary, { port: quietPort() }).start();
    this.lostRows.push(...(await primary.sql<Row>("SELECT * FROM rows")).filter(({ id }) => !kept.has(id)));
  }

  override close(): void {
    super.close();
    void this.pool.end();
  }

  protected override async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [caller] = (request.headers.authorization ?? "").split(".");
    const { job } = (await json(request)) as { job: number };
    // A void is proof only after a first success.
    const fault = this.hasSucceeded ? FAULTS[Math.floor(Math.random() / FAULT_RATE)] : undefined;
    const id = await this.save(request, { caller, job }, fault).catch(() => undefined);
    if (fault === "reset after the commit") request.socket.resetAndDestroy();
    const fails = id === undefined || fault === "503 after the commit" || fault === "409 after the commit";
    this.hasSucceeded ||= !fails;
    const failure = id !== undefined && fault === "409 after the commit" ? 409 : 503;
    response.writeHead(fails ? failure : 201, { "content-type": "application/json" });
    response.end(JSON.stringify(fails ? { error: "try again" } : { id }));
  }

  private async save(
    { headers, socket }: IncomingMessage,
    { caller, job }: Omit<Row, "id">,
    fault: (typeof FAULTS)[number] | undefined,
  ): Promise<number> {
    const hangUp = (): Promise<unknown> => sleep(Math.random() * 400, socket.resetAndDestroy());
    if (fault === "reset, and it goes on") await hangUp();
    const client = await this.pool.connect();
    let isBroken = true;
    try {
      await client.query("BEGIN");
      const [row] = (
        await client.query("INSERT INTO rows VALUES ($1, $2, $3) RETURNING id", [++this.lastId, caller, job])
      ).rows;
      await client.query("SELECT writegate_receipt($1, $2, 201)", [headers["write-receipt"], row]);
      if (fault === "503 before the commit") throw new Error(fault);
      if (fault === "reset while it holds its receipt") await hangUp();
      const commit = client.query("COMMIT");
      if (fault === "its database connection breaks in the commit")
        (client as unknown as pg.Client).connection.stream.destroy();
      await commit;
      isBroken = false;
      return row.id;
    } finally {
      client.release(isBroken);
    }
  }
}
