// A long fraction such as 0.30000000000000004 was usually printed from a double, and so is already in canonical form.
// This file confirms with a few multiplications that a fraction is canonical. The alternative, parsing the number and
// printing it again, takes ten times as long.

/** The powers of ten that a double holds exactly. */
const POWERS_OF_TEN = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
/**
 * The factor with which `productError` splits a double into a high and a low half. Such halves are short enough to be
 * multiplied without rounding (Dekker, 1971).
 */
const SPLITTER = 2 ** 27 + 1;
/** `x + NUDGE * x` is the next double above x, and `x - NUDGE * x` the next below. */
const NUDGE = 2 ** -53 + 2 ** -105;
/**
 * The arithmetic in `isShortest` has tiny rounding errors, far below this margin. If a comparison there is closer than
 * the margin, the function returns false to be safe, and its caller parses and prints the number instead.
 */
const MARGIN = 1e-6;

/**
 * Returns true if ECMAScript is sure to print a decimal number with the same digits after parsing it. For example,
 * 0.10000000000000001 gives false, because it is printed as 0.1.
 *
 * The number is `(high × 10^8 + low) / 10^places`. It must have at most 17 digits, and must not end in 0.
 */
export function isShortest(high: number, low: number, places: number): boolean {
  if (places < 0 || places >= POWERS_OF_TEN.length) return false;
  const scale = POWERS_OF_TEN[places];
  const digits = high * 1e8 + low;
  const lostDigits = low - (digits - high * 1e8);

  const guess = digits / scale;
  const guessError = digits - guess * scale - productError(guess, scale) + lostDigits;
  const double = guess + guessError / scale;
  // `error` is the number minus its nearest double, in units of the number's last digit.
  const error = guessError - (double - guess) * scale;

  const gap = double + NUDGE * double - double;
  // The test below assumes that `double` lies midway between its two neighbours. That is not so at a power of two,
  // where the lower neighbour is closer. Returning false is safe there: the number just takes the slow path, which
  // parses and prints it.
  if (gap !== double - (double - NUDGE * double)) return false;
  // `reach` is half the gap between adjacent doubles, so any decimal within that distance of `double` parses as
  // `double`. Like `error`, it is in units of the number's last digit.
  const reach = (gap * scale) / 2;
  const pastShorter = (low % 10) - error;
  const nearest = Math.abs(error) < Math.min(reach, 0.5) - MARGIN;
  return nearest && Math.min(pastShorter, 10 - pastShorter) > reach + MARGIN;
}

/** Returns the exact rounding error of `a * b`. */
function productError(a: number, b: number): number {
  const aHigh = a * SPLITTER - (a * SPLITTER - a);
  const bHigh = b * SPLITTER - (b * SPLITTER - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - a * b + aHigh * bLow + aLow * bHigh + aLow * bLow;
}
