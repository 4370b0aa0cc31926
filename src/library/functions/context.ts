import type { Work } from "./options.ts";

type Context = Parameters<Work<unknown>>[0];

/** Computes `effectKey` and `signal`. Each is computed only if the guarded function reads it. */
interface LazyMembers {
  effectKey(): string;
  signal(): AbortSignal;
}

const LAZY = Symbol("writegate's lazy members");

/**
 * The same two getters serve every call. V8 keeps getters in its old generation, so a getter that was created for one
 * call would keep all of that call's data in memory until the next full garbage collection.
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
