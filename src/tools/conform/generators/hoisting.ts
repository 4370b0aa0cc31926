import fc from "fast-check";

/**
 * An arbitrary that shrinks as `whole` does, and then also tries each part of the value by itself. Without this, a
 * failing value that is nested three levels deep would be reported with all three levels around it.
 */
export class Hoisting<T> extends fc.Arbitrary<T> {
  private readonly whole: fc.Arbitrary<T>;
  private readonly partsOf: (value: T) => readonly T[];

  constructor(whole: fc.Arbitrary<T>, partsOf: (value: T) => readonly T[]) {
    super();
    this.whole = whole;
    this.partsOf = partsOf;
  }

  generate(random: fc.Random, bias: number | undefined): fc.Value<T> {
    return this.whole.generate(random, bias);
  }

  canShrinkWithoutContext(_value: unknown): _value is T {
    return false;
  }

  shrink(value: T, context: unknown): fc.Stream<fc.Value<T>> {
    const parts = fc.Stream.of(...this.partsOf(value).map((part) => new fc.Value(part, undefined)));
    // `whole.shrink` needs the context that `whole.generate` attached to the value. A part that was taken out of a
    // larger value has no context, so it can only be split further.
    return context === undefined ? parts : this.whole.shrink(value, context).join(parts);
  }
}
