import { Socket } from "node:net";
import pg from "pg";
import type { PostgresAddress } from "../../config/postgres-url.ts";
import type { Ms } from "../../engine/policy.ts";
import { within } from "../batcher.ts";
import { NO_CHANNEL_BINDING, wantsOtherEncryption } from "./errors.ts";
import type { Encryption } from "./tls.ts";

export const CONNECT_TIMEOUT: Ms = 2000;
const MAX_CONNECTIONS = 10;
const CLOSE_TIMEOUT: Ms = 250;
/**
 * The password that is sent if none is configured, so that a server which wants one rejects the login in the usual way.
 * With no password at all, `pg` would fail by itself and leave the socket open.
 */
const NO_PASSWORD = " ";
/**
 * If a commit's wait for the synchronous standby is cancelled, Postgres still reports success, and only adds a warning.
 * The warning's text may be in any language. So the warning is recognised by its `routine` field, which holds this name
 * of an internal Postgres function.
 */
const STANDBY_WAIT = "SyncRepWaitForLSN";

export const LOCK_NOT_AVAILABLE = "55P03";

/** A pool of connections to one server. */
export class Connections {
  private readonly pool: pg.Pool;
  private readonly sockets = new Set<Socket>();
  /**
   * The TLS settings to try, in order. New connections use the first. With sslmode `prefer` or `allow` there are two,
   * one with TLS and one without, and they swap places if the server rejects the first.
   */
  private readonly encryptions: Encryption[];

  constructor(address: Omit<PostgresAddress, "schema">, encryptions: readonly Encryption[]) {
    const { host, port, user, password = NO_PASSWORD, database, options, channelBinding } = address;
    const settingsNow = (): pg.ClientConfig => ({
      ...{ host, port, user, password, database, options },
      ssl: this.encryptions[0],
      enableChannelBinding: channelBinding !== "disable",
      application_name: address.applicationName,
      stream: () => this.newSocket(),
    });
    class Client extends pg.Client {
      constructor() {
        super(settingsNow());
        if (channelBinding === "require") withholdPassword(this);
        // If the connection breaks during a query, the query fails and reports the error. The client also emits an
        // `error` event, which would crash the process if it had no listener.
        this.on("error", () => undefined);
      }
    }
    this.encryptions = [...encryptions];
    this.pool = new pg.Pool({
      Client,
      max: MAX_CONNECTIONS,
      connectionTimeoutMillis: CONNECT_TIMEOUT,
      allowExitOnIdle: true,
    }).on("error", () => undefined);
  }

  /**
   * Runs one statement as a transaction. Throws if Postgres committed but stopped waiting for the synchronous standby
   * to confirm, because a failover could then lose the commit.
   */
  async query<Row>(text: string, values: unknown[], timeout: Ms): Promise<Row[]> {
    const client = await this.connect();
    let unreplicated = false;
    const onNotice = ({ routine }: { routine?: string }): void => {
      unreplicated ||= routine === STANDBY_WAIT;
    };
    let rows: unknown[];
    try {
      const query = { text, values, query_timeout: Math.max(timeout, 0) + 1 };
      ({ rows } = await client.on("notice", onNotice).query(query));
    } catch (error) {
      // After any failure but a lock timeout, the connection is closed instead of reused, because it may have stopped
      // answering.
      client.off("notice", onNotice).release((error as pg.DatabaseError).code !== LOCK_NOT_AVAILABLE);
      throw error;
    }
    client.off("notice", onNotice);
    client.release();
    if (unreplicated) throw new Error("a commit's wait for the standby was cancelled");
    return rows as Row[];
  }

  async close(): Promise<void> {
    // `pool.end` can hang: it waits for running statements, and for the server to close each connection. So it gets a
    // time limit, after which the remaining sockets are destroyed.
    await within(CLOSE_TIMEOUT, this.pool.end()).catch(() => undefined);
    for (const socket of this.sockets) socket.destroy();
  }

  /**
   * Takes a connection from the pool. With sslmode `prefer` or `allow`, if the server rejects a connection with TLS,
   * one without TLS is tried. If it rejects a connection without TLS, one with TLS is tried.
   */
  private async connect(): Promise<pg.PoolClient> {
    const { encryptions, pool } = this;
    const [tried] = encryptions;
    try {
      return await pool.connect();
    } catch (error) {
      if (encryptions.length === 1 || !wantsOtherEncryption(error as Error)) throw error;
      if (encryptions[0] === tried) encryptions.reverse();
      return pool.connect();
    }
  }

  private newSocket(): Socket {
    const socket = new Socket();
    this.sockets.add(socket);
    // To close a connection, `pg` half-closes the socket and waits for the server to close it too. With an unresponsive
    // server it would wait forever, so the socket is destroyed as soon as it is half-closed.
    socket.once("finish", () => socket.destroy());
    return socket.once("close", () => this.sockets.delete(socket));
  }
}

/**
 * Enforces `channel_binding=require`, which `pg` cannot do. It hangs up if the server asks for the password by a method
 * that has no channel binding.
 */
function withholdPassword({ connection }: pg.Client): void {
  const hangUp = (): void => void connection.stream.destroy(new Error(NO_CHANNEL_BINDING));
  connection
    .on("authenticationCleartextPassword", hangUp)
    .on("authenticationMD5Password", hangUp)
    .on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
      if (!mechanisms.includes("SCRAM-SHA-256-PLUS") || !("encrypted" in connection.stream)) hangUp();
    });
}
