import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { Certificates } from "../../config/pem.ts";
import type { PostgresAddress } from "../../config/postgres-url.ts";
import type { Ms } from "../../engine/policy.ts";
import { StoreError } from "../../engine/store-error.ts";
import { within } from "../batcher.ts";
import { ServerClock } from "../server-clock.ts";
import { CONNECT_TIMEOUT, Connections } from "./connections.ts";
import { DURABILITY, NO_FSYNC, type PostgresDurability, UNAWAITED_STANDBY } from "./durability.ts";
import { describe, isRefusal } from "./errors.ts";
import { CLOCK, SET_UP_TIMEOUT, setUpStatement } from "./schema.ts";
import { encryptionsFor } from "./tls.ts";

export interface PostgresOptions {
  readonly address: PostgresAddress;
  readonly certificates?: Certificates;
  readonly mayForget?: boolean;
  readonly keepsFormat?: boolean;
  readonly warn: (message: string) => void;
}

const CHECK_INTERVAL: Ms = 1000;
const RETRY_PAUSE: Ms = 200;

/** Sets the store up in Postgres, runs its queries, and keeps track of the server's clock and durability. */
export class Database {
  readonly clock = new ServerClock();
  /** The schema's name, quoted for SQL. */
  readonly schema: string;
  /** Says why this server could lose a claim. While it is set, new claims fail with this message. */
  fault: string | undefined;
  private readonly options: PostgresOptions;
  private readonly connections: Connections;
  /** The message with which every query fails while the store is not yet set up, or is closed. Otherwise undefined. */
  private obstacle: string | undefined = "not connected";
  private closed = false;

  constructor(options: PostgresOptions) {
    const { address, certificates = {} } = options;
    this.options = options;
    this.schema = pg.escapeIdentifier(address.schema);
    this.connections = new Connections(address, encryptionsFor(address, certificates));
  }

  /**
   * Throws if Postgres rejects the gateway's settings. If Postgres is merely down, the gateway starts anyway and keeps
   * trying, so that it can still forward reads.
   */
  async open(): Promise<void> {
    const { address, warn } = this.options;
    const refusal = await this.check().then(
      () => this.fault,
      ({ message, cause }: StoreError) => {
        if (isRefusal(cause)) return `${message}. See docs/postgres.md`;
        warn(`Postgres cannot be used yet, and the gateway goes on trying: ${message}`);
        return undefined;
      },
    );
    if (refusal) {
      await this.close();
      throw new StoreError(`cannot use the store ${address.shown}: ${refusal}`);
    }
    void this.keepChecking();
  }

  /** Runs one statement as a transaction, and gives up at the deadline. */
  query<Row>(text: string, values: unknown[], deadline: Ms): Promise<Row[]> {
    if (this.obstacle !== undefined) return Promise.reject(new StoreError(this.obstacle));
    return this.send(text, values, deadline - this.clock.now());
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.obstacle = "the store is closed";
    await this.connections.close();
  }

  private async send<Row>(text: string, values: unknown[], timeout: Ms): Promise<Row[]> {
    try {
      return await within(timeout, this.connections.query<Row>(text, values, timeout));
    } catch (error) {
      throw new StoreError(describe(error as Error), { cause: error });
    }
  }

  /**
   * Sets up the store's schema, unless that is already done. Then reads the Postgres server's durability settings and
   * clock.
   */
  private async check(): Promise<void> {
    const { address, mayForget, warn } = this.options;
    try {
      // A successful set-up is never repeated. If someone dropped the tables, a second set-up would silently create
      // empty ones, and the gateway would forget all earlier writes.
      if (this.obstacle !== undefined)
        await this.send(setUpStatement(address.schema, this.options.keepsFormat), [], SET_UP_TIMEOUT);
      const [{ fsync, hasUnawaitedStandby }] = await this.send<PostgresDurability>(
        DURABILITY,
        [],
        CONNECT_TIMEOUT,
      );
      this.fault = fsync === "off" && !mayForget ? NO_FSYNC : undefined;
      if (hasUnawaitedStandby && !mayForget) warn(UNAWAITED_STANDBY);
      await this.clock.correct(
        async () => (await this.send<{ now: Ms }>(`SELECT ${CLOCK} AS now`, [], CONNECT_TIMEOUT))[0].now,
      );
      if (!this.closed) this.obstacle = undefined;
    } catch (error) {
      if (!this.closed && this.obstacle !== undefined) this.obstacle = (error as StoreError).message;
      throw error;
    }
  }

  private async keepChecking(): Promise<void> {
    while (!this.closed) {
      await sleep(this.obstacle === undefined ? CHECK_INTERVAL : RETRY_PAUSE, undefined, { ref: false });
      // The error can be ignored here, because the next write meets the same failure and reports it.
      if (!this.closed) await this.check().catch(() => undefined);
    }
  }
}
