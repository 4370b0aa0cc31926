import { randomUUID } from "node:crypto";
import type { Intent } from "../adapter/intent.ts";
import { fitsStore, idOf, usualIdIn } from "../adapter/result.ts";
import type { OpenReceipts, Services } from "../adapter/services.ts";
import type { ReceiptsAddress } from "../config/receipts.ts";
import type { Route } from "../config/routes.ts";
import type { KeptAnswer, ProbeResult } from "../engine/outcome.ts";
import type { Receipt } from "../engine/receipts.ts";
import { newReceipt, Receipts } from "../engine/receipts.ts";
import type { WriteRecord } from "../engine/record.ts";
import { settledAt } from "../engine/record.ts";
import type { Runtime } from "../engine/runtime.ts";
import type { Write } from "../engine/write.ts";
import { Answer } from "./message/answer.ts";
import { HeaderList } from "./message/header-list.ts";
import { keepAnswer, keepWithoutCaller } from "./stored-answer.ts";

/** The receipts of all routes. Routes that name one database share its connections. */
export class RouteReceipts {
  private readonly services: Services;
  private readonly runtime: Runtime;
  private readonly tables = new Map<string, OpenReceipts>();
  private readonly byRoute = new Map<string, Receipts>();
  /** Each reading of the settings has its own objects, and this finds one without comparing them. */
  private readonly byAddress = new WeakMap<ReceiptsAddress, Receipts>();

  constructor(services: Services, runtime: Runtime) {
    this.services = services;
    this.runtime = runtime;
  }

  async openFor(routes: readonly Route[]): Promise<void> {
    const { notes, engine, log } = this.services;
    for (const { receipts: address, name = "" } of routes) {
      if (address === undefined) continue;
      const warn = (message: string): void => log.warnRarely(`${name}: ${message}`);
      const table =
        this.tables.get(JSON.stringify(address)) ?? (await this.services.openReceipts(address, warn));
      this.tables.set(JSON.stringify(address), table);
      const key = JSON.stringify([name, address]);
      const deps = { notes, runtime: this.runtime, now: () => engine.now(), warn };
      const receipts = this.byRoute.get(key) ?? new Receipts(table, ["receipts", name, address.shown], deps);
      this.byRoute.set(key, receipts);
      this.byAddress.set(address, receipts);
    }
  }

  of({ receipts, mode }: Route): Receipts | undefined {
    return receipts && mode === "enforce" ? this.byAddress.get(receipts) : undefined;
  }

  /** What the engine needs to settle this request's write by receipts. */
  receiptFor(intent: Intent): Write["receipt"] {
    const { engine, log } = this.services;
    const { route } = intent.operation;
    const receipts = this.of(route);
    if (receipts === undefined) return undefined;
    const settle = async (id: string): Promise<ProbeResult> =>
      shownBy(await receipts.settle(id), route, (answer) => keepAnswer(answer, intent, log));
    return { id: newReceipt(engine.now(), randomUUID()), settle };
  }

  /** Settles an attempt whose caller is not there. */
  async settleAlone(record: WriteRecord, route: Route): Promise<ProbeResult> {
    const settled = await this.of(route)?.settle(record.receipt as string);
    let needsCaller = false;
    const shown = shownBy(settled, route, (answer) => {
      const kept = keepWithoutCaller(answer, record.resource);
      needsCaller = kept === undefined;
      return kept;
    });
    // Only a retry brings the secret that such an answer is sealed with, so it is left to one for as long as that is likely.
    const mayRetry = this.services.engine.now() < settledAt(record) + route.unknownWindow;
    return needsCaller && mayRetry ? { saw: "nothing" } : shown;
  }

  async close(): Promise<void> {
    await Promise.all([...this.byRoute.values()].map((receipts) => receipts.close()));
    await Promise.all([...this.tables.values()].map((table) => table.close()));
  }
}

/** The answer that a handler has committed. */
export function answerOf({ status, answer, isCut }: Receipt, route: Route): Answer {
  const bytes = Buffer.from(status === 204 ? "" : (answer ?? ""));
  const headers = new HeaderList(bytes.length > 0 ? ["Content-Type", "application/json"] : []);
  if (status !== 204) headers.set("Content-Length", String(bytes.length));
  return new Answer({ status, headers }, { bytes, whole: !isCut }, route);
}

/** What is to be stored of a receipt. */
export function appliedBy(
  answer: Answer,
  keep: (answer: Answer) => KeptAnswer | undefined,
): { readonly id: string | undefined; readonly response: KeptAnswer | undefined } {
  const { json, body, route } = answer;
  return {
    id: idOf({ json, id: usualIdIn(json) }, route),
    response: body.whole && fitsStore(body.bytes, route) ? keep(answer) : undefined,
  };
}

function shownBy(
  settled: Receipt | "voided" | undefined,
  route: Route,
  keep: (answer: Answer) => KeptAnswer | undefined,
): ProbeResult {
  if (typeof settled !== "object") return { saw: settled ? "void" : "nothing" };
  return { saw: "write", by: "receipt", ...appliedBy(answerOf(settled, route), keep) };
}
