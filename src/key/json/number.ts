import { DOT, LOWER_E, MINUS, NINE, PLUS, UPPER_E, ZERO } from "./ascii.ts";
import type { Draft } from "./draft.ts";
import { isShortest } from "./shortest.ts";
import type { Source } from "./source.ts";

/** ECMAScript prints a number with an exponent if it has more than this many digits before the point. */
const INTEGER_DIGITS = 21;
/**
 * ECMAScript switches to an exponent once this many zeros follow the decimal point. So 0.000001 is printed as it is,
 * but 0.0000001 is printed as 1e-7.
 */
const LEADING_PLACES = 6;
/** A decimal with up to this many significant digits is unchanged when it is converted to a double and back. */
const SAFE_DIGITS = 15;
/**
 * ECMAScript prints a double with at most this many significant digits. A number within this limit may be rounded to
 * the nearest double before it goes into the content key. A longer number cannot have been printed from a double, so
 * all its digits are kept.
 */
const DOUBLE_DIGITS = 17;
/**
 * A number between about 1e-306 and 1e306 is safely within a double's range. A number outside those bounds is checked
 * for overflow and underflow.
 */
const SAFE_PLACES = 306;

/**
 * Adds the canonical form of the number at `start` to the output (`1.50` becomes `1.5`), and returns the offset after
 * the number. For speed, most numbers are rewritten digit by digit, without being parsed into a double.
 */
export function draftNumber(draft: Draft, start: number, exact: boolean): number {
  const { bytes } = draft;
  const whole = bytes[start] === MINUS ? start + 1 : start;
  const point =
    bytes[whole] === ZERO ? whole + 1 : skipDigits(draft, whole, whole === start ? "a value" : "a digit");
  const digitsEnd = bytes[point] === DOT ? skipDigits(draft, point + 1, "a digit") : point;
  let end = digitsEnd;
  let exponent = 0;
  if (bytes[end] === LOWER_E || bytes[end] === UPPER_E) {
    const sign = bytes[end + 1];
    const from = end + (sign === PLUS || sign === MINUS ? 2 : 1);
    end = skipDigits(draft, from, "a digit");
    for (let at = from; at < end; at++) exponent = 10 * exponent + bytes[at] - ZERO;
    if (sign === MINUS) exponent = 0 - exponent;
  } else if (end === point && whole === start && point - whole <= INTEGER_DIGITS) {
    return end;
  }

  let first = whole;
  while (first < digitsEnd && (bytes[first] === ZERO || first === point)) first++;
  if (first === digitsEnd) {
    draft.replace(start, end, "0");
    return end;
  }
  let last = digitsEnd;
  while (bytes[last - 1] === ZERO || last - 1 === point) last--;
  // The significant digits run from `first` to `last`, and there are `count` of them. The absolute value is
  // 0.DIGITS × 10^place. For example, 12.50 is 0.125 × 10^2, so `count` is 3 and `place` is 2.
  const count = last - first - (first < point && point < last ? 1 : 0);
  const place = point - first + (first > point ? 1 : 0) + exponent;

  const rounded = !exact && count <= DOUBLE_DIGITS && !(count <= place && place <= INTEGER_DIGITS);
  if (
    Math.abs(place) > SAFE_PLACES ||
    (rounded && count > SAFE_DIGITS && !printsAsItself(bytes, first, count, place))
  ) {
    const double = Number(draft.textOf(whole, end));
    if (double === 0 || !Number.isFinite(double))
      draft.unsafe ??= `the number at byte ${start} is beyond the range of a double`;
    if (rounded || draft.unsafe) {
      draft.replace(whole, end, String(double));
      return end;
    }
  }

  const scientific = place > INTEGER_DIGITS || place <= -LEADING_PLACES;
  if (scientific || exponent !== 0) {
    const from = draft.length;
    layOut(draft, first, count, scientific ? 1 : place);
    draft.replace(whole, end, scientific ? `e${place > 0 ? "+" : ""}${place - 1}` : "", from);
  } else if (Math.max(last, point) < end) {
    draft.cut(Math.max(last, point), end);
  }
  return end;
}

function skipDigits(source: Source, start: number, expected: string): number {
  const { bytes } = source;
  let at = start;
  while (bytes[at] >= ZERO && bytes[at] <= NINE) at++;
  if (at === start) throw source.expected(expected, at);
  return at;
}

/**
 * Returns true if parsing this number and printing it again is sure to give the same digits, so that both steps can be
 * skipped. False means that the digits would change, or that this quick test cannot tell.
 */
function printsAsItself(bytes: Uint8Array, first: number, count: number, place: number): boolean {
  let high = 0;
  let low = 0;
  for (let at = first, left = count; left > 0; at++) {
    if (bytes[at] === DOT) continue;
    if (left-- > 8) high = high * 10 + bytes[at] - ZERO;
    else low = low * 10 + bytes[at] - ZERO;
  }
  return isShortest(high, low, count - place);
}

/**
 * Appends the `count` digits that start at the offset `first`, with a decimal point after `place` digits and zeros as
 * needed. The digits 125 give `1.25` if `place` is 1, `12500` if it is 5, and `0.0125` if it is -1.
 */
function layOut(source: Source, first: number, count: number, place: number): void {
  source.reserve(count + INTEGER_DIGITS);
  const { bytes } = source;
  let to = source.length;
  for (let index = Math.min(place - 1, 0), at = first; index < count || index < place; index++) {
    if (index === place) bytes[to++] = DOT;
    if (bytes[at] === DOT) at++;
    bytes[to++] = index >= 0 && index < count ? bytes[at++] : ZERO;
  }
  source.length = to;
}
