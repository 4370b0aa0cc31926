import fc from "fast-check";
import { Hoisting } from "./hoisting.ts";
import { doubleText, numberText } from "./numbers.ts";
import { text } from "./text.ts";

/**
 * A syntax tree of JSON. Unlike a parsed value, it keeps the text of numbers, the order of members, and repeated names.
 */
export type Tree = string | Literal | Tree[] | ObjectTree;

export interface Literal {
  readonly literal: string;
}

export interface ObjectTree {
  readonly members: readonly Member[];
}

export type Member = readonly [name: string, value: Tree];

export const literal = (literal: string): Literal => ({ literal });

export const NULL = literal("null");

/** Returns the members of an object, or the items of an array with their indexes as names. */
export function childrenOf(tree: Tree): readonly Member[] {
  if (Array.isArray(tree)) return tree.map((item, index) => [String(index), item]);
  return typeof tree === "object" && "members" in tree ? tree.members : [];
}

function scalars(number: fc.Arbitrary<string>): fc.Arbitrary<Tree> {
  return fc.oneof(
    { withCrossShrink: true },
    { arbitrary: fc.constantFrom(NULL, NULL, literal("true"), literal("false")), weight: 2 },
    { arbitrary: number.map(literal), weight: 3 },
    { arbitrary: text, weight: 3 },
  );
}

function containers(scalar: fc.Arbitrary<Tree>, depth: number): fc.Arbitrary<Tree> {
  const child =
    depth === 1
      ? scalar
      : fc.oneof({ withCrossShrink: true }, { arbitrary: scalar, weight: 2 }, containers(scalar, depth - 1));
  const members = fc.uniqueArray(fc.tuple(text, child), {
    selector: ([name]) => name.normalize("NFC"),
    maxLength: 4,
  });
  return fc.oneof(fc.array(child, { maxLength: 3 }), {
    arbitrary: members.map((members) => ({ members })),
    weight: 2,
  });
}

function documents(scalar: fc.Arbitrary<Tree>): fc.Arbitrary<Tree> {
  return new Hoisting(containers(scalar, 4), (tree) =>
    childrenOf(tree)
      .map(([, child]) => child)
      .filter((child) => childrenOf(child).length > 0),
  );
}

export const scalar: fc.Arbitrary<Tree> = scalars(numberText);

/** An object or array that has a canonical form. */
export const safeTree: fc.Arbitrary<Tree> = documents(scalar);

/** An object or array that has a canonical form, and holds no number that I-JSON (RFC 7493) warns against. */
export const portableTree: fc.Arbitrary<Tree> = documents(scalars(doubleText));

/** Generates documents in which one of `trees` is nested up to three levels deep, among other values. */
export function planted(trees: fc.Arbitrary<Tree>): fc.Arbitrary<Tree> {
  const wrappers: ((inner: Tree, other: Tree) => Tree)[] = [
    (inner, other) => [inner, other],
    (inner, other) => [other, inner],
    (inner, other) => ({ members: Object.entries({ b: inner, a: other }) }),
  ];
  const layers = fc.array(fc.tuple(fc.constantFrom(...wrappers), scalar), { maxLength: 3 });
  return fc
    .tuple(layers, trees)
    .map(([around, tree]) => around.reduce((inner, [wrap, other]) => wrap(inner, other), tree));
}
