import { memoizeWeakly } from "../../util/memoize.ts";

/** Finds a private field in the source text of a class, whether it is native or has been compiled to a WeakMap. */
const PRIVATE_FIELD = /[\s;{.]#[\p{L}_$]|_(_privateAdd|_?classPrivateField)/u;

const hasPrivateFields = memoizeWeakly((kind: object) => PRIVATE_FIELD.test(String(kind)));

const MAX_PLAIN_DEPTH = 32;

/**
 * True if JSON.parse could have made this value. Returns false for a very deep value, so a cyclic value cannot cause
 * endless recursion.
 */
export function isPlainJson(value: unknown, depth = 0): boolean {
  if (typeof value !== "object")
    return typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
  if (value === null) return true;
  if (depth === MAX_PLAIN_DEPTH) return false;
  if (Array.isArray(value)) return value.every((item) => isPlainJson(item, depth + 1));
  if (value.constructor !== Object) return false;
  for (const name in value) if (!isPlainJson(value[name as keyof object], depth + 1)) return false;
  return true;
}

/**
 * Describes the first object in a value whose state JSON would lose, such as a Map or an instance with private fields.
 * If `exact` is true, functions, symbols, NaN and infinity count as losses too. The value must have no cycle.
 */
export function lossIn(value: unknown, exact: boolean): string | undefined {
  if (typeof value !== "object" || value === null) {
    const isLost =
      typeof value === "function" ||
      typeof value === "symbol" ||
      (typeof value === "number" && !Number.isFinite(value));
    return exact && isLost ? (typeof value === "number" ? String(value) : `a ${typeof value}`) : undefined;
  }
  if ("toJSON" in value && typeof value.toJSON === "function") return undefined;
  const members = Object.values(value);
  const prototype = Object.getPrototypeOf(value);
  const isPlain = Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
  if (!isPlain && hidesState(value, members.length)) return `an instance of ${value.constructor.name}`;
  for (const member of members) {
    const loss = lossIn(member, exact);
    if (loss) return loss;
  }
  return undefined;
}

function hidesState(instance: object, members: number): boolean {
  if (ArrayBuffer.isView(instance)) return instance instanceof DataView;
  if (members === 0 || Object.prototype.toString.call(instance) !== "[object Object]") return true;
  for (
    let kind = instance.constructor;
    kind && kind !== Function.prototype;
    kind = Object.getPrototypeOf(kind)
  ) {
    if (hasPrivateFields(kind)) return true;
  }
  return false;
}
