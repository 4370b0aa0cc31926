/** How compilers spell a private field, natively or as a WeakMap. */
const PRIVATE_FIELD = /[\s;{.]#[\p{L}_$]|_(_privateAdd|_?classPrivateField)/u;

const hasPrivateFields = new WeakMap<object, boolean>();

/**
 * Names the first object in a value whose JSON would lack its state, such as a Map or an instance with private fields.
 * With `exact`, so does a function or a number that is not finite. The value must have no cycle.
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
  if (!isPlain && hidesState(value, members.length)) return `a ${value.constructor.name}`;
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
    if (!hasPrivateFields.has(kind)) hasPrivateFields.set(kind, PRIVATE_FIELD.test(String(kind)));
    if (hasPrivateFields.get(kind)) return true;
  }
  return false;
}
