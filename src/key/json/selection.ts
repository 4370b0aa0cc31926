import type { Pointer } from "../pointer.ts";

/** The `only` and `ignore` pointers that lead further into a value, less the steps already taken. */
export interface Selection {
  /** Empty where the whole value is wanted. */
  readonly only: readonly Pointer[];
  readonly ignore: readonly Pointer[];
}

export const REMOVED = "removed";

/** Undefined where no pointer is left, so that the rest of the value takes the fast path. */
export function select(only: readonly Pointer[], ignore: readonly Pointer[]): Selection | undefined {
  return only.length + ignore.length === 0 ? undefined : { only, ignore };
}

/** The selection for the member or item called `name`. */
export function enter(outer: Selection, name: string): Selection | typeof REMOVED | undefined {
  const ignore = follow(outer.ignore, name);
  const only = follow(outer.only, name);
  if (ignore.some(arrived) || (outer.only.length > 0 && only.length === 0)) return REMOVED;
  return select(only.some(arrived) ? [] : only, ignore);
}

function follow(pointers: readonly Pointer[], name: string): Pointer[] {
  const rests: Pointer[] = [];
  for (const pointer of pointers) {
    if (pointer[0] === name || pointer[0] === "*") rests.push(pointer.slice(1));
  }
  return rests;
}

function arrived(pointer: Pointer): boolean {
  return pointer.length === 0;
}
