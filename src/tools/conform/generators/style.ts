import fc from "fast-check";

/**
 * One value can be written as JSON in many ways, such as `100` or `1e2`. A style is a list of random numbers that picks
 * among those ways. When a test fails, fast-check shrinks the style towards the empty list, which gives the plainest
 * text.
 */
export type Style = readonly number[];

export type Choose = <T>(choices: readonly T[]) => T;

/**
 * A random number from 0 to 2,519. Taken modulo the length of a list, it picks one item. 2,520 is divisible by every
 * length up to 10, so all items of a short list are equally likely.
 */
export const choice: fc.Arbitrary<number> = fc.noBias(fc.nat(2519));

export const style: fc.Arbitrary<Style> = fc.array(choice, { maxLength: 7 });

/**
 * Returns a function that picks one item from a list. Each call picks by the next number in `style`. After the last
 * number, it starts again from the first.
 */
export function chooser(style: Style): Choose {
  let made = 0;
  return (choices) => choices[(style[made++ % style.length] ?? 0) % choices.length];
}
