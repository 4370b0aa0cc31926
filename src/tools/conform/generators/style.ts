import fc from "fast-check";

/**
 * A list of random choices that decides how a value is written as JSON. It shrinks to the empty list, which gives the
 * plainest text.
 */
export type Style = readonly number[];

export type Choose = <T>(choices: readonly T[]) => T;

/**
 * One random choice out of 2,520. That count is divisible by every number up to 10, so each item of a short list is
 * equally likely to be picked.
 */
export const choice: fc.Arbitrary<number> = fc.noBias(fc.nat(2519));

export const style: fc.Arbitrary<Style> = fc.array(choice, { maxLength: 7 });

/** Returns a function that picks from lists by the style's choices, and starts over when it has used them all. */
export function chooser(style: Style): Choose {
  let made = 0;
  return (choices) => choices[(style[made++ % style.length] ?? 0) % choices.length];
}
