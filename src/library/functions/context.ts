import type { Work } from "./options.ts";

type Context = Parameters<Work<unknown>>[0];

/** Computes `effectKey` and `signal`. Each is computed only if the guarded function reads it. */
interface LazyMembers {
  effectKey(): string;
  signal(): AbortSignal;
}

const LAZY = Symbol("writegate's lazy members");

/**
 * All calls share these two getters. V8 allocates getters in the old generation of its heap. So if each call had its
 * own getters, they would keep all of the call's data in memory until the next full garbage collection.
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
