import { randomUUID } from "node:crypto";
import type { ReceiptsAddress } from "../../config/receipts.ts";
import type { Route, UpstreamSettings } from "../../config/route.ts";
import type { KeptAnswer, ProbeResult } from "../../engine/outcome.ts";
import { type Proof, Receipts } from "../../engine/receipts/receipts.ts";
import { receiptPrefix } from "../../engine/receipts/table.ts";
import { type Trust, type TrustState, trustStateOf } from "../../engine/receipts/trust.ts";
import { TrustNote } from "../../engine/receipts/trust-note.ts";
import type { WriteRecord } from "../../engine/record.ts";
import { settledAt } from "../../engine/record.ts";
import type { Runtime } from "../../engine/runtime.ts";
import type { Write } from "../../engine/write.ts";
import type { OpenReceipts, Services } from "../../flow/dependencies.ts";
import type { Intent } from "../../flow/intent.ts";
import type { Answer } from "../message/answer.ts";
import { keepAnswer, keepWithoutCaller } from "../stored-answer.ts";
import { answerOf, appliedBy } from "./answer.ts";
import { describeTrust, trustCommand } from "./trust-wording.ts";

/** The receipts of all routes. Routes that name one database share its connections. */
export class RouteReceipts {
  private readonly services: Services;
  private readonly runtime: Runtime;
  /**
   * `tables` holds the connections to each receipts database, and `routes` holds each route's `Receipts`. Both are
   * keyed by their settings as JSON, so that a reload keeps the entries whose settings have not changed.
   */
  private tables = new Map<string, OpenReceipts>();
  private routes = new Map<string, Receipts>();
  /**
   * Finds a route's `Receipts` from its `receipts` settings object. A reload creates new objects, so a request that
   * began before the reload keeps the `Receipts` that it began with.
   */
  private readonly byAddress = new WeakMap<ReceiptsAddress, Receipts>();
  /**
   * The values that a reload has removed from `routes` and `tables`. They stay open for now, because attempts in flight
   * may still need them.
   */
  private readonly retiring = new Set<Receipts | OpenReceipts>();
  private drained: Promise<unknown> = Promise.resolve();

  constructor(services: Services, runtime: Runtime) {
    this.services = services;
    this.runtime = runtime;
  }

  /**
   * Loads the Postgres driver if any of these routes uses receipts. Returns a function that switches to these routes.
   */
  async prepare(routes: readonly Route[]): Promise<() => void> {
    const withReceipts = routes.filter(({ receipts }) => receipts !== undefined);
    const open = withReceipts.length > 0 ? await this.services.loadReceipts() : undefined;
    return () => {
      const before = { tables: this.tables, routes: this.routes };
      this.tables = new Map();
      this.routes = new Map();
      for (const route of withReceipts) {
        const address = route.receipts as ReceiptsAddress;
        const tableKey = JSON.stringify(address);
        const warn = (message: string): void => this.services.log.warnRarely(`${route.name}: ${message}`);
        const table =
          this.tables.get(tableKey) ?? before.tables.get(tableKey) ?? (open?.(address, warn) as OpenReceipts);
        const routeKey = JSON.stringify([route.api, route.name, address]);
        const receipts =
          this.routes.get(routeKey) ?? before.routes.get(routeKey) ?? this.start(route, table, warn);
        this.tables.set(tableKey, table);
        this.routes.set(routeKey, receipts);
        // No two routes share an `address` object, even if they name the same database.
        this.byAddress.set(address, receipts);
      }
      // A receipts database that no route uses any more is closed once its attempts have ended.
      this.retire(droppedFrom(before.routes, this.routes), droppedFrom(before.tables, this.tables));
    };
  }

  of({ receipts, mode }: UpstreamSettings): Receipts | undefined {
    return receipts && mode === "enforce" ? this.byAddress.get(receipts) : undefined;
  }

  /** Returns what a write needs in order to use receipts, or undefined if its route uses none. */
  receiptFor(intent: Intent): Write["receipt"] {
    const { engine, log } = this.services;
    const { route } = intent.operation;
    const receipts = this.of(route);
    if (receipts === undefined) return undefined;
    // After an attempt has failed, `settle` looks for its receipt to find out whether the write was applied.
    const settle = async (id: string): Promise<ProbeResult> =>
      shownBy(await receipts.settleFailure(id), route, intent.content.print, (answer) =>
        keepAnswer(answer, intent, log),
      );
    return { prefix: receiptPrefix(engine.now(), randomUUID()), settle };
  }

  /**
   * Uses an unknown attempt's receipt to find out its outcome. This runs in the background and not during a retry, so
   * the caller's credentials are not available.
   */
  async settleWithoutCaller(record: WriteRecord, route: Route): Promise<ProbeResult> {
    const proof = (await this.of(route)?.settleFailure(record.receipt as string)) ?? "undecided";
    // Becomes true if the answer cannot be stored, because it must be encrypted with the caller's secret.
    let needsCaller = false;
    const shown = shownBy(proof, route, record, (answer) => {
      const kept = keepWithoutCaller(answer, record.resource);
      needsCaller = kept === undefined;
      return kept;
    });
    // A retry is expected only until `unknownWindow` has passed.
    const mayRetry = this.services.engine.now() < settledAt(record) + route.unknownWindow;
    // If storing the answer requires the caller's secret, the write stays unknown for now. A retry may still come and
    // bring that secret.
    return needsCaller && mayRetry ? { saw: "nothing" } : shown;
  }

  async close(): Promise<void> {
    await closeAll([...this.retiring, ...this.routes.values(), ...this.tables.values()]);
    this.retiring.clear();
  }

  private retire(routes: readonly Receipts[], tables: readonly OpenReceipts[]): void {
    const dropped = [...routes, ...tables];
    for (const each of dropped) this.retiring.add(each);
    // The dropped routes and tables are closed once their attempts have ended. Routes dropped by earlier reloads may
    // still use the same tables, so their attempts are awaited too (`this.drained`).
    this.drained = Promise.all([this.drained, ...routes.map((receipts) => receipts.drain())]).then(() =>
      closeAll(dropped.filter((each) => this.retiring.delete(each))),
    );
  }

  private start(route: Route, table: OpenReceipts, warn: (message: string) => void): Receipts {
    const { notes, engine, log } = this.services;
    const { api, name = "" } = route;
    const database = route.receipts?.shown as string;
    const note = new TrustNote(notes, { api, route: name });
    let logged: TrustState | undefined;
    const onTrust = (trust: Trust): void => {
      const state = trustStateOf(trust, database);
      if (state === logged) return;
      logged = state;
      const message = `the receipts of ${name} are ${state}. ${describeTrust(trust, database)}`;
      if (state === "distrusted")
        log.warn(`${message} Once that is deployed, run: ${trustCommand(note.subject)}`);
      else log.info(message);
    };
    const onFailure = ({ message }: Error): void => warn(message);
    const receipts = new Receipts({
      table,
      database,
      note,
      runtime: this.runtime,
      now: () => engine.now(),
      onTrust,
      onFailure,
    });
    if (route.mode === "enforce") receipts.start();
    return receipts;
  }
}

function droppedFrom<Item>(before: Map<string, Item>, now: Map<string, Item>): Item[] {
  return [...before].flatMap(([key, item]) => (now.has(key) ? [] : [item]));
}

/** Closes the routes' `Receipts` before the tables, because a route may query its table once more as it closes. */
async function closeAll(open: readonly (Receipts | OpenReceipts)[]): Promise<void> {
  for (const isRoute of [true, false])
    await Promise.all(
      open.filter((each) => each instanceof Receipts === isRoute).map((each) => each.close()),
    );
}

function shownBy(
  proof: Proof,
  route: Route,
  write: Pick<Write, "resource">,
  keep: (answer: Answer) => KeptAnswer | undefined,
): ProbeResult {
  if (proof === "voided") return { saw: "void" };
  if (proof === "no-proof") return { saw: "no-proof" };
  if (proof === "undecided") return { saw: "nothing" };
  return { saw: "write", by: "receipt", ...appliedBy(answerOf(proof, route), write, keep) };
}
