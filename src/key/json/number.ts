import { DOT, LOWER_E, MINUS, NINE, PLUS, UPPER_E, ZERO } from "./ascii.ts";
import type { Draft } from "./draft.ts";
import { isShortest } from "./shortest.ts";
import type { Source } from "./source.ts";

/** ECMAScript prints up to this many digits before the point, and then turns to an exponent. */
const INTEGER_DIGITS = 21;
/** And it does so for a fraction whose first digit comes after this place. */
const LEADING_PLACES = 6;
/** A decimal of this many digits survives the trip through a double. */
const SAFE_DIGITS = 15;
/** No double needs more digits than this, so a longer number was not printed from one. */
const DOUBLE_DIGITS = 17;

/** Drafts the number at the cursor. The common spellings are copied without being parsed. */
export function draftNumber(source: Source, draft: Draft, exact: boolean): void {
  const { bytes } = source;
  const start = source.at;
  const whole = bytes[start] === MINUS ? start + 1 : start;
  const belowOne = bytes[whole] === ZERO;
  const point = belowOne ? whole + 1 : skipDigits(source, whole, whole === start ? "a value" : "a digit");
  const end = bytes[point] === DOT ? skipDigits(source, point + 1, "a digit") : point;
  source.at = end;

  if (bytes[end] === LOWER_E || bytes[end] === UPPER_E) {
    const signed = bytes[end + 1] === PLUS || bytes[end + 1] === MINUS;
    source.at = skipDigits(source, end + (signed ? 2 : 1), "a digit");
  } else {
    let last = end;
    while (last > point && (bytes[last - 1] === ZERO || last - 1 === point)) last--;
    const copyable =
      last === point
        ? point - whole <= INTEGER_DIGITS && !(belowOne && whole > start)
        : isCanonicalFraction(bytes, whole, point, last, exact);
    if (copyable) {
      draft.append(source, start, last);
      return;
    }
  }

  const canonical = canonicalNumber(source.textFrom(start), exact);
  if (canonical !== undefined) draft.write(canonical, source);
  else draft.unsafe ??= `the number at byte ${start} is beyond the range of a double`;
}

function skipDigits(source: Source, start: number, expected: string): number {
  const { bytes } = source;
  let at = start;
  while (bytes[at] >= ZERO && bytes[at] <= NINE) at++;
  if (at === start) throw source.expected(expected, at);
  return at;
}

/** For digits from `whole` to `last` that have a point among them, and do not end in 0. */
function isCanonicalFraction(
  bytes: Uint8Array,
  whole: number,
  point: number,
  last: number,
  exact: boolean,
): boolean {
  let first = whole;
  while (bytes[first] === ZERO || first === point) first++;
  if (point - whole > INTEGER_DIGITS || first - point > LEADING_PLACES) return false;
  const count = last - first - (first < point ? 1 : 0);
  if (count <= SAFE_DIGITS || count > DOUBLE_DIGITS || exact) return true;

  let high = 0;
  let low = 0;
  for (let at = first, left = count; at < last; at++) {
    if (at === point) continue;
    if (left-- > 8) high = high * 10 + bytes[at] - ZERO;
    else low = low * 10 + bytes[at] - ZERO;
  }
  return isShortest(high, low, last - point - 1);
}

/** Undefined for a number that a double would turn into zero or infinity. */
function canonicalNumber(text: string, exact: boolean): string | undefined {
  const sign = text.startsWith("-") ? "-" : "";
  const [mantissa, exponent = "0"] = text.slice(sign.length).split(/[eE]/);
  const [whole, fraction = ""] = mantissa.split(".");
  const padded = whole + fraction;
  const first = padded.search(/[1-9]/);
  if (first === -1) return "0";
  let last = padded.length;
  while (padded[last - 1] === "0") last--;

  const double = Number(text);
  if (double === 0 || !Number.isFinite(double)) return undefined;

  const digits = padded.slice(first, last);
  const point = whole.length - first + Number(exponent);
  const integer = digits.length <= point && point <= INTEGER_DIGITS;
  return exact || integer || digits.length > DOUBLE_DIGITS ? sign + layOut(digits, point) : String(double);
}

/** ECMAScript's Number::toString, for the value 0.`digits` × 10^`point`. */
function layOut(digits: string, point: number): string {
  if (point > INTEGER_DIGITS || point <= -LEADING_PLACES) {
    const fraction = digits.length > 1 ? `.${digits.slice(1)}` : "";
    return `${digits[0]}${fraction}e${point > 0 ? "+" : "-"}${Math.abs(point - 1)}`;
  }
  if (point <= 0) return `0.${"0".repeat(-point)}${digits}`;
  if (point >= digits.length) return digits.padEnd(point, "0");
  return `${digits.slice(0, point)}.${digits.slice(point)}`;
}
