import type { Notes } from "./notes.ts";
import type { Ms } from "./policy.ts";
import { type Runtime, sleep } from "./runtime.ts";
import { StoreError } from "./store-error.ts";

/** What a handler has committed. The engine looks into none of it. */
export interface Receipt {
  readonly status: number;
  /** JSON text. It is null if the handler gave none. */
  readonly answer: string | null;
  /** The answer is too large to be read. */
  readonly isCut: boolean;
}

/** The table into which an API commits a receipt with each effect. Its methods reject with a StoreError. */
export interface ReceiptTable {
  /** Makes sure that the receipt can never be committed, unless it has been. Undefined if that cannot be told. */
  void(id: string): Promise<Receipt | "voided" | undefined>;
  find(id: string): Promise<Receipt | undefined>;
  missingOf(ids: readonly string[]): Promise<string[]>;
}

export interface ReceiptsDeps {
  readonly notes: Notes;
  readonly runtime: Runtime;
  now(): Ms;
  warn(message: string): void;
}

/** The receipts of successes are looked for in batches, this long after the first. */
const BATCH_PAUSE: Ms = 50;
const MAX_UNCHECKED = 2000;
const OUTAGE_PAUSE: Ms = 1000;
/** A route that has missed a receipt may be running two versions, so one success does not clear it. */
export const QUIET_AFTER_MISS: Ms = 10 * 60_000;
const NOTE_LIFETIME: Ms = 30 * 86_400_000;
/** A gateway that has seen nothing new reads and renews the notes this often. */
const NOTE_PAUSE: Ms = 60_000;

const NO_PROOF =
  "a write has no receipt, and stays unknown. That is proof only for writes that were sent after a success with its receipt";
const MISSED =
  "a success had no receipt, so a missing one now proves nothing, until ten minutes have passed without another. Call writegate_receipt on every path that succeeds";

/** The time lets the database refuse a receipt whose void it may have deleted. */
export function newReceipt(now: Ms, secret: string): string {
  return `${Math.floor(now)}.${secret}`;
}

function issuedAt(id: string): Ms {
  return Number.parseInt(id, 10);
}

/**
 * Settles one route's attempts by their receipts. A missing receipt is proof only where receipts are written, so this
 * also looks for the receipt of each success, and shares what it finds with all gateways on the store.
 */
export class Receipts {
  private readonly table: ReceiptTable;
  private readonly deps: ReceiptsDeps;
  /** Names the route and its database. */
  private readonly subject: readonly string[];
  private unchecked: string[] = [];
  private checking: Promise<boolean> = Promise.resolve(true);
  private nextCheck: Promise<boolean> | undefined;
  private isCheckDue = false;
  private isClosed = false;
  private notedAt: Ms = Number.NEGATIVE_INFINITY;

  constructor(table: ReceiptTable, subject: readonly string[], deps: ReceiptsDeps) {
    this.table = table;
    this.subject = subject;
    this.deps = deps;
  }

  /** The API has answered this attempt with a success. */
  expect(id: string): void {
    if (this.unchecked.length < MAX_UNCHECKED) this.unchecked.push(id);
    this.checkLater(BATCH_PAUSE);
  }

  /** Undefined if the attempt stays unknown. */
  async settle(id: string): Promise<Receipt | "voided" | undefined> {
    const { table, deps } = this;
    try {
      // A void that would prove nothing must not stop a write that is merely slow.
      const mayVoid = await this.isProof(id);
      const found = mayVoid ? await table.void(id) : await table.find(id);
      if (found !== "voided") {
        if (found !== undefined) this.expect(id);
        else if (!mayVoid) deps.warn(NO_PROOF);
        return found;
      }
      // Another gateway may be about to note a success that has no receipt.
      await sleep(deps.runtime, 3 * BATCH_PAUSE);
      return (await this.isProof(id)) ? found : undefined;
    } catch (error) {
      return this.report(error);
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.check();
  }

  private async isProof(id: string): Promise<boolean> {
    const evidence = (await this.check()) && (await this.readEvidence());
    return Boolean(evidence && evidence.since <= issuedAt(id));
  }

  /** `since`: from when on the route is known to write receipts. Undefined if the store fails. */
  private async readEvidence(): Promise<{ since: Ms; quietFrom: Ms } | undefined> {
    const [shown, missed] = await Promise.all(
      ["shown", "missed"].map((kind) => this.deps.notes.read([kind, ...this.subject])),
    );
    if (!shown || !missed) return undefined;
    const quietFrom = missed.value === undefined ? 0 : (missed.value as Ms) + QUIET_AFTER_MISS;
    const since = shown.value as Ms | undefined;
    return { quietFrom, since: since !== undefined && since >= quietFrom ? since : Number.POSITIVE_INFINITY };
  }

  private checkLater(pause: Ms): void {
    if (this.isCheckDue || this.isClosed) return;
    this.isCheckDue = true;
    const check = async (): Promise<void> => {
      const isDone = this.isClosed || (await this.check());
      this.isCheckDue = false;
      if (this.unchecked.length > 0) this.checkLater(isDone ? BATCH_PAUSE : OUTAGE_PAUSE);
    };
    this.deps.runtime.after(pause, () => void check(), true);
  }

  /** False if a success so far could not be checked. All who ask during one check share the next. */
  private check(): Promise<boolean> {
    this.nextCheck ??= this.checking.then(() => {
      this.checking = this.checkBatch();
      this.nextCheck = undefined;
      return this.checking;
    });
    return this.nextCheck;
  }

  private async checkBatch(): Promise<boolean> {
    const ids = this.unchecked.splice(0);
    const isDone = ids.length === 0 || (await this.note(ids).catch((error) => this.report(error)));
    if (!isDone) this.unchecked = ids.concat(this.unchecked).slice(0, MAX_UNCHECKED);
    return isDone === true;
  }

  private async note(ids: readonly string[]): Promise<boolean> {
    const { table, deps, subject } = this;
    const late = await table.missingOf(ids);
    // Some frameworks commit just after their answer has gone out.
    const missing =
      late.length > 0 ? await sleep(deps.runtime, BATCH_PAUSE).then(() => table.missingOf(late)) : late;
    const now = deps.now();
    if (missing.length > 0) {
      deps.warn(MISSED);
      this.notedAt = Number.NEGATIVE_INFINITY;
      return deps.notes.write(["missed", ...subject], now, 2 * NOTE_LIFETIME);
    }
    if (now < this.notedAt + NOTE_PAUSE) return true;
    const evidence = await this.readEvidence();
    if (evidence === undefined) return false;
    const since = Math.min(evidence.since, ...ids.map(issuedAt).filter((at) => at >= evidence.quietFrom));
    const isNoted =
      !Number.isFinite(since) || (await deps.notes.write(["shown", ...subject], since, NOTE_LIFETIME));
    if (isNoted) this.notedAt = now;
    return isNoted;
  }

  private report(error: unknown): undefined {
    if (!(error instanceof StoreError)) throw error;
    this.deps.warn(error.message);
  }
}
