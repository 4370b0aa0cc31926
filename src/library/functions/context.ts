import type { Work } from "./options.ts";

type Context = Parameters<Work<unknown>>[0];

/** Computes `effectKey` and `signal`. Each is computed only if the guarded function reads it. */
interface LazyMembers {
  effectKey(): string;
  signal(): AbortSignal;
}

const LAZY = Symbol("writegate's lazy members");

/**
 * All contexts share these getters. V8 keeps a getter in its old generation, so one that was made for a call would keep
 * that whole call in memory until the next full collection.
 */
const GETTERS = { effectKey: getterOf("effectKey"), signal: getterOf("signal") };

function getterOf(name: keyof LazyMembers): PropertyDescriptor {
  function get(this: { [LAZY]: LazyMembers }): unknown {
    return this[LAZY][name]();
  }
  return { get, enumerable: true, configurable: true };
}

/**
 * Returns the object that is passed to a guarded function. Its getters are own, enumerable properties, so that
 * `{ ...context }` copies their values.
 */
export function contextOf(requestId: string, lazy: LazyMembers): Context {
  const context = Object.defineProperty({ requestId }, LAZY, { value: lazy });
  return Object.defineProperties(context, GETTERS) as Context;
}
