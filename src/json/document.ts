import { type Pointer, parsePointer } from "../key/pointer.ts";
import { compacted, valueAt } from "./text.ts";

const decoder = new TextDecoder();
/**
 * A truncated body may end in the middle of a value: `{"id":123}` may be cut to `{"id":12`. This character is appended
 * to such a body. It makes that last value invalid JSON, so that 12 is not mistaken for the id.
 */
const CUT = "\0";

/**
 * A body that may or may not be JSON. `textAt` returns its values as JSON text, so that a 64-bit id keeps the digits
 * that JSON.parse would round away.
 */
export class JsonDocument {
  readonly text: string;
  /** The parsed body, or undefined if it is not valid JSON. */
  readonly value: unknown;
  private readonly partial: boolean;

  /** Set `partial` if `body` is only the beginning of a longer body. */
  constructor(body: Uint8Array | string, partial = false) {
    this.text = typeof body === "string" ? body : decoder.decode(body);
    this.partial = partial;
    try {
      this.value = JSON.parse(this.text);
    } catch {
      this.value = undefined;
    }
  }

  /** Returns the value at a JSON pointer as JSON text, or undefined if it is absent or null. */
  textAt(pointer: string | Pointer): string | undefined {
    const steps = typeof pointer === "string" ? stepsOf(pointer) : pointer;
    if (this.value === undefined) return this.partial ? this.scalarInBeginning(steps) : undefined;
    const value = steps.reduce(childOf, this.value);
    if (value === undefined || value === null) return undefined;
    return mayBeRounded(value) ? compacted(valueAt(this.text, steps) as string) : JSON.stringify(value);
  }

  /**
   * Returns the values at a JSON pointer as JSON text, nulls included. In the pointer, `*` matches any name or index.
   */
  textsAt(pointer: string): string[] {
    const steps = stepsOf(pointer);
    if (this.value === undefined) return [this.textAt(steps)].filter((text) => text !== undefined);
    const childrenOf = (parent: unknown, step: string): unknown[] =>
      step === "*" && typeof parent === "object" ? Object.values(parent ?? {}) : [childOf(parent, step)];
    const values = steps.reduce((parents, step) => parents.flatMap((parent) => childrenOf(parent, step)), [
      this.value,
    ] as unknown[]);
    return values.filter((value) => value !== undefined).map((value) => JSON.stringify(value));
  }

  private scalarInBeginning(steps: Pointer): string | undefined {
    try {
      const json = valueAt(this.text + CUT, steps);
      return json !== undefined && typeof JSON.parse(json) !== "object" ? json : undefined;
    } catch {
      return undefined;
    }
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** This cache needs no limit, because pointers come only from the settings. */
const parsedPointers = new Map<string, Pointer>();

function stepsOf(pointer: string): Pointer {
  const steps = parsedPointers.get(pointer) ?? parsePointer(pointer);
  parsedPointers.set(pointer, steps);
  return steps;
}

function mayBeRounded(value: unknown): boolean {
  if (typeof value === "number") return !Number.isSafeInteger(value);
  return typeof value === "object" && value !== null && Object.values(value).some(mayBeRounded);
}

function childOf(parent: unknown, step: string): unknown {
  if (typeof parent !== "object" || parent === null) return undefined;
  return Object.prototype.propertyIsEnumerable.call(parent, step)
    ? (parent as Record<string, unknown>)[step]
    : undefined;
}

/** An event stream holds several JSON messages. This predicate picks the one that answers the request. */
export type Wanted = (message: unknown) => boolean;
