import { delay } from "../../config/values.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Queryable } from "../../engine/transaction.ts";
import { bodyBytes } from "../../key/body-bytes.ts";
import { isPlainJson, lossIn } from "./json-loss.ts";

/** A value once it has been through JSON. One that JSON cannot hold stays as it is. */
export type AsJson<Value> = Value extends { toJSON(): infer Json }
  ? Json
  : Value extends ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | Response
    ? Value
    : Value extends (...args: never[]) => unknown
      ? undefined
      : Value extends object
        ? { [Name in keyof Value]: AsJson<Value[Name]> }
        : Value;

/** What `check` returns if it finds nothing. */
type Absent = undefined | null | false | readonly [];

export interface OnceOptions<Value> {
  /** What is done. A route `POST /refund` gives the operation `refund` its options. */
  readonly operation: string;
  /** What it is done with. It is keyed as its JSON. */
  readonly input?: unknown;
  /** The same for each run of one job. Without it, only the content counts. */
  readonly requestId?: string | number;
  /** Whom it is done for. Default: one caller for all. */
  readonly caller?: string | number;
  /** Looks for the work of an attempt whose outcome is unknown, and returns its value if it finds that. */
  readonly check?: () => Value | Absent | Promise<Value | Absent>;
  /** How long that outcome must have been unknown before an absence counts, such as "30s". Default: `timeout`. */
  readonly after?: string | number;
  /** A Postgres connection inside an open transaction. The call is then recorded in that, and commits with its effect. */
  readonly transaction?: Queryable;
}

export interface OnceResult<Value> {
  readonly value: AsJson<Value>;
  /** The function was not called now. */
  readonly replayed: boolean;
}

export type Work<Value> = (attempt: {
  /** The call's request id, or the one that was minted for it. */
  readonly requestId: string;
  /** The idempotency key to pass to another system. All attempts of one call share it, and no other call has it. */
  readonly effectKey: string;
  /** It aborts if the claim is lost, after which another worker may be let in. */
  readonly signal: AbortSignal;
}) => Value | Promise<Value>;

/** A value that a program in another language has encoded. Parsing its JSON and writing it again would round large numbers. */
export class EncodedValue {
  /** Undefined if JSON cannot hold the value. */
  readonly json: string | undefined;

  constructor(json: string | undefined) {
    this.json = json;
  }
}

const OPTIONS = ["operation", "input", "requestId", "caller", "check", "after", "transaction"];

/** The options of one call, checked. */
export interface FunctionCall {
  readonly operation: string;
  readonly body: Uint8Array;
  readonly isBytes: boolean;
  readonly requestId: string | undefined;
  readonly caller: string;
  readonly check: (() => unknown) | undefined;
  readonly after: Ms | undefined;
  readonly transaction: Queryable | undefined;
}

/** Throws a TypeError for any mistake that could make two calls look like one. */
export function checkedCall(options: OnceOptions<unknown>, work: unknown): FunctionCall {
  const { operation, input, requestId, caller, check, after, transaction } = options ?? {};
  if (typeof operation !== "string" || operation === "" || typeof work !== "function")
    throw new TypeError('call once({ operation: "refund", input }, () => …), with a name and a function');
  for (const name in options)
    if (!OPTIONS.includes(name))
      throw new TypeError(`once has no option "${name}". It has ${OPTIONS.join(", ")}`);
  if (check !== undefined && typeof check !== "function") throw new TypeError("check: give a function");
  if ("transaction" in options && typeof transaction?.query !== "function")
    throw new TypeError("transaction: give something with query(text, values), such as a client of pg");
  if (transaction && check)
    throw new TypeError("check: a call in a transaction is never unknown. Leave it out");
  const isBytes = ArrayBuffer.isView(input) || input instanceof ArrayBuffer;
  // Most inputs are plain, and those need neither the careful encoder nor the search for a loss.
  const isPlain = isPlainJson(input);
  const body = isPlain ? Buffer.from(JSON.stringify(input)) : bodyBytes(input);
  const loss = isBytes || isPlain ? undefined : lossIn(input, true);
  if (loss) throw new TypeError(`input: JSON cannot hold ${loss}. Pass plain values, or give it a toJSON`);
  return {
    operation,
    body,
    isBytes,
    requestId: nameOf("requestId", requestId) || undefined,
    caller: nameOf("caller", caller),
    check,
    after: after === undefined ? undefined : delayOf(after),
    transaction,
  };
}

function nameOf(option: string, value: unknown): string {
  if (value === undefined || value === null) return "";
  if (typeof value === "string" || typeof value === "bigint" || Number.isFinite(value)) return String(value);
  throw new TypeError(`${option}: give a string or a number, such as an id`);
}

function delayOf(after: string | number): Ms {
  const parsed = delay.safeParse(typeof after === "number" ? `${after}ms` : after);
  if (!parsed.success) throw new TypeError(`after: ${parsed.error.issues[0].message}`);
  return parsed.data;
}
