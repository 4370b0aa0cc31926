import type { Pointer } from "../pointer.ts";

/**
 * The `only` and `ignore` pointers that apply inside one value, made relative to that value: inside the member `a`,
 * `/a/b` becomes `/b`.
 */
export interface Selection {
  /** The list is empty if the whole value counts towards the key. */
  readonly only: readonly Pointer[];
  readonly ignore: readonly Pointer[];
}

export const REMOVED = "removed";

/** Returns undefined if there are no pointers, so that the scanner takes its fast path for the whole value. */
export function select(only: readonly Pointer[], ignore: readonly Pointer[]): Selection | undefined {
  return only.length + ignore.length === 0 ? undefined : { only, ignore };
}

/** Returns the selection inside the member or item called `name`, or REMOVED if that is left out of the key. */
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
