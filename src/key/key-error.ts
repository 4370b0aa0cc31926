export type KeyErrorCode = "invalid_json" | "body_too_deep";

/** Thrown for a body that has no content key. `code` is the reason with which the gateway would refuse it. */
export class KeyError extends Error {
  override readonly name = "KeyError";
  declare readonly code: KeyErrorCode;
  /** Where the fault is, in bytes from the start of the body. */
  declare readonly offset: number;

  constructor(code: KeyErrorCode, cause: string, offset: number) {
    super(`${cause} at byte ${offset}`);
    this.code = code;
    this.offset = offset;
  }
}

/**
 * Checks an argument, and throws a TypeError unless `isRight` is truthy. Without the check, a wrong argument would
 * silently give a content key that differs from the gateway's.
 */
export function demand(isRight: unknown, name: string, what: string): asserts isRight {
  if (!isRight) throw new TypeError(`${name} must be ${what}`);
}
