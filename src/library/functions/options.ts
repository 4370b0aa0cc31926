import { delay } from "../../config/values.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Queryable } from "../../engine/transaction.ts";
import { bodyBytes } from "../../key/body-bytes.ts";
import { isPlainJson, lossIn } from "./json-loss.ts";

/** The type of a value after a round trip through JSON. A Map, a Set and a Response keep their types. */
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
  /** The name of the operation. The operation `refund` takes its options from the route `POST /refund`. */
  readonly operation: string;
  /** The operation's arguments. Their JSON goes into the content key, by which a repeated call is recognised. */
  readonly input?: unknown;
  /**
   * An id that stays the same when a job is retried, such as the job's own. Without one, calls match only by their
   * input.
   */
  readonly requestId?: string | number;
  /** The user or account that the call is made for. By default, all calls have the same caller. */
  readonly caller?: string | number;
  /**
   * Called if an earlier attempt's outcome is unknown. It should look for that attempt's effect. If it finds the
   * effect, it should return the value that the function would have returned.
   */
  readonly check?: () => Value | Absent | Promise<Value | Absent>;
  /**
   * An earlier attempt's effect may appear late, so `check` can miss it at first. If `check` finds nothing, the
   * function runs again only once the outcome has been unknown for this long, such as "30s". Default: the route's
   * `timeout`.
   */
  readonly after?: string | number;
  /**
   * A Postgres connection with an open transaction. The guard stores its record of the call in that transaction, so the
   * record and the function's effect commit together.
   */
  readonly transaction?: Queryable;
}

export interface OnceResult<Value> {
  readonly value: AsJson<Value>;
  /** True if the function was not called, and `value` is the stored result of an earlier call. */
  readonly replayed: boolean;
}

export type Work<Value> = (attempt: {
  /** The call's request id. If the caller gave none, this is an id that the guard has minted. */
  readonly requestId: string;
  /**
   * The idempotency key to pass to another system. It is unique to this write, and stays the same when the write is
   * retried.
   */
  readonly effectKey: string;
  /** This signal aborts if the call's claim is lost, after which another worker may run the same call. */
  readonly signal: AbortSignal;
}) => Value | Promise<Value>;

/**
 * A value that a program in another language has encoded as JSON. It is kept as text, because parsing it and writing it
 * again would round large numbers.
 */
export class EncodedValue {
  /** The value's JSON text, or undefined if JSON cannot hold the value. */
  readonly json: string | undefined;

  constructor(json: string | undefined) {
    this.json = json;
  }
}

const OPTIONS = ["operation", "input", "requestId", "caller", "check", "after", "transaction"];

/** The options of one call of `once`, after validation. */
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

/**
 * Validates the options of `once`. Throws a TypeError for any mistake that could make two different calls look like
 * one.
 */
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
  // Most inputs are plain JSON values, which can skip the slower `bodyBytes` and `lossIn`.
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
