import fc from "fast-check";
import { type Choose, chooser, style } from "./style.ts";

/** The value `digits` × 10^`power`. */
type Decimal = readonly [digits: bigint, power: number];

/** A number that would need more than this many zeros is written with an exponent. */
const PLAIN_ZEROS = 30;

const BORDERS = [2n ** 53n, 10n ** 21n, 2n ** 31n, 2n ** 63n, 2n ** 64n, 10n ** 15n, 10n ** 17n, 10n ** 20n];

/**
 * Doubles that need care: the smallest and largest, those at which ECMAScript switches to an exponent, and those that
 * simple number printers get wrong.
 */
const NOTABLE = [1e21, 1e-6, 1e-7, 1e23, 2 ** 53, 2 ** 68, 0.1 + 0.2, 2 ** -1022, 5e-324, Number.MAX_VALUE];

const small = fc.tuple(fc.bigInt(0n, 9999n), fc.integer({ min: -10, max: 24 }));

const double = fc
  .oneof(fc.constantFrom(...NOTABLE), fc.noBias(fc.double({ min: 0, noNaN: true, noDefaultInfinity: true })))
  .map(Math.abs);

/** A double as C's `%.17g` may print it, with more digits than are needed to identify the value. */
const printed = fc
  .tuple(double, fc.constantFrom(undefined, 16))
  .map(([value, places]) => decimalOf(value.toExponential(places)));

const nearBorder = fc
  .tuple(fc.constantFrom(...BORDERS), fc.bigInt(-3n, 3n), fc.constantFrom(0, 1))
  .map(([border, step, places]): Decimal => [border * 10n ** BigInt(places) + step, -places]);

function withDigits(min: number, max: number): fc.Arbitrary<Decimal> {
  const lengths = Array.from({ length: max - min + 1 }, (_, more) => BigInt(min + more));
  const digits = lengths.map((length) => fc.noBias(fc.bigInt(10n ** (length - 1n), 10n ** length - 1n)));
  return fc.tuple(fc.oneof(...digits), fc.integer({ min: -26, max: 6 }));
}

function spelled(decimals: fc.Arbitrary<Decimal>): fc.Arbitrary<string> {
  return fc
    .tuple(fc.constantFrom("", "-"), decimals, style)
    .map(([sign, decimal, choices]) => sign + spellDecimal(decimal, chooser(choices)));
}

const short = fc.oneof({ withCrossShrink: true }, fc.tuple(fc.bigInt(0n, 9n), fc.constant(0)), small);

/** A JSON number within the range of a double. It often has more digits than a double can hold. */
export const numberText: fc.Arbitrary<string> = spelled(
  fc.oneof({ withCrossShrink: true }, short, printed, nearBorder, withDigits(15, 23)),
);

/**
 * A JSON number that all parsers read as the same value. Some parsers read a large integer exactly, while others round
 * it to a double. So an integer beyond the safe range gets a `.0`, which makes them all read it as a double.
 */
export const doubleText: fc.Arbitrary<string> = spelled(
  fc.oneof({ withCrossShrink: true }, short, printed, withDigits(15, 17)),
).map((text) => (/^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? `${text}.0` : text));

/** Numbers just inside, just outside and far outside the range in which a double is neither zero nor infinite. */
export const extremeNumberText: fc.Arbitrary<string> = fc.oneof(
  spelled(
    fc.oneof(
      fc.tuple(fc.bigInt(0n, 30n), fc.constantFrom(307, 308, 400, -324, -325, -400)),
      fc.tuple(fc.bigInt(17976931348623156n, 17976931348623160n), fc.constant(292)),
      fc.tuple(fc.bigInt(24703282292062326n, 24703282292062329n), fc.constant(-340)),
    ),
  ),
  // These exponents overflow a 64-bit integer.
  fc.constantFrom("0e99999999999999999999", "1e99999999999999999999", "1e-18446744073709551616"),
);

export function spellNumber(value: number, choose: Choose): string {
  const sign = value === 0 ? choose(["", "-"]) : value < 0 ? "-" : "";
  return sign + spellDecimal(decimalOf(Math.abs(value).toExponential()), choose);
}

function decimalOf(exponential: string): Decimal {
  const [mantissa, exponent] = exponential.split("e");
  const digits = mantissa.replace(".", "");
  return [BigInt(digits), Number(exponent) - digits.length + 1];
}

function spellDecimal([value, power]: Decimal, choose: Choose): string {
  const digits = String(value);
  const scientific = power + digits.length - 1;
  const plain = Math.abs(power) <= PLAIN_ZEROS ? 0 : scientific;
  const exponent = choose([plain, plain, scientific, power - 2, scientific + 2]);
  const mantissa = withoutExponent(digits, power - exponent);
  const padded = mantissa + choose(["", "", mantissa.includes(".") ? "00" : ".0"]);
  if (exponent === 0) return padded + choose(["", "", "", "e0", "E-0"]);
  const sign = exponent < 0 ? "-" : choose(["", "+"]);
  return padded + choose(["e", "E"]) + sign + choose(["", "", "00"]) + Math.abs(exponent);
}

function withoutExponent(digits: string, power: number): string {
  if (power >= 0) return digits === "0" ? digits : digits + "0".repeat(power);
  const padded = digits.padStart(1 - power, "0");
  return `${padded.slice(0, power)}.${padded.slice(power)}`;
}
