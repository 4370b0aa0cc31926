import type { Pointer } from "../pointer.ts";

/**
 * The `only` and `ignore` pointers that apply inside one value, made relative to that value: inside the member `a`,
 * `/a/b` becomes `/b`.
 */
export interface Selection {
  /** If this list has any pointers, only the values that they point to count towards the content key. */
  readonly only: readonly Pointer[];
  readonly ignore: readonly Pointer[];
}

export const REMOVED = "removed";

/** Makes a Selection. With no pointers at all it returns undefined, which lets the scanner skip pointer matching. */
export function select(only: readonly Pointer[], ignore: readonly Pointer[]): Selection | undefined {
  return only.length + ignore.length === 0 ? undefined : { only, ignore };
}

/**
 * Steps into the member or array item called `name`, and returns the pointers that apply inside it (undefined if none
 * do). Returns REMOVED if `ignore` or `only` leaves that whole value out of the key.
 */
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
