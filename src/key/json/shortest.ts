// Most long fractions were printed from a double, and so are canonical already. Proving that takes a
// few multiplications, where parsing the number and printing it again takes ten times as long.

/** The powers of ten that a double holds exactly. */
const POWERS_OF_TEN = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
/** Splits a double into halves whose products are exact (Dekker, 1971). */
const SPLITTER = 2 ** 27 + 1;
/** `x + NUDGE * x` is the next double above x, and `x - NUDGE * x` the next below. */
const NUDGE = 2 ** -53 + 2 ** -105;
/**
 * A safety margin, far larger than the rounding errors in `isShortest`. Within this margin of a limit, `isShortest`
 * returns false, and the number is parsed and printed again.
 */
const MARGIN = 1e-6;

/**
 * Returns true only if ECMAScript prints the double nearest to `(high × 10^8 + low) / 10^places` with exactly these
 * digits. There must be at most 17 digits, and the last must not be 0. Errors are measured in units of the last digit.
 */
export function isShortest(high: number, low: number, places: number): boolean {
  if (places < 0 || places >= POWERS_OF_TEN.length) return false;
  const scale = POWERS_OF_TEN[places];
  const digits = high * 1e8 + low;
  const lostDigits = low - (digits - high * 1e8);

  const guess = digits / scale;
  const guessError = digits - guess * scale - productError(guess, scale) + lostDigits;
  const double = guess + guessError / scale;
  const error = guessError - (double - guess) * scale;

  const gap = double + NUDGE * double - double;
  // At a power of two, the gap to the double below is half the gap above. The test below assumes equal gaps, so this
  // returns false, and the number is parsed and printed again.
  if (gap !== double - (double - NUDGE * double)) return false;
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
