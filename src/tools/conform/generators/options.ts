import fc from "fast-check";
import type { KeyOptions } from "../../../key/index.ts";
import { escapeStep } from "../../../key/pointer.ts";
import { choice, chooser, type Style } from "./style.ts";
import { childrenOf, type Tree } from "./tree.ts";

/**
 * Each walk is a list of random numbers, which choose a path down through a JSON body. `pointerInto` turns a walk into
 * a JSON pointer once the body is known. A pointer generated without the body would almost never match anything.
 */
const walks = fc.array(fc.array(choice, { minLength: 1, maxLength: 3 }), { maxLength: 2 });

const STEPS: readonly ((name: string) => string)[] = [
  (name) => name,
  (name) => name,
  (name) => name,
  (name) => name,
  () => "*",
  (name) => name.normalize("NFD"),
  // The pointer `/01` must not match item 1 of an array. This catches an implementation that parses `01` as a number.
  (name) => `0${name}`,
];

/** Generates key options as a function of the body, because the `ignore` and `only` pointers are chosen to fit it. */
export const optionsFor: fc.Arbitrary<(body: Tree) => KeyOptions> = fc
  .record(
    {
      nulls: fc.constantFrom("omit", "keep"),
      unicode: fc.constantFrom("nfc", "keep"),
      numbers: fc.constantFrom("jcs", "exact"),
      ignore: walks,
      only: walks,
    },
    { requiredKeys: [], noNullPrototype: true },
  )
  .map(({ ignore, only, ...words }) => (body) => ({
    ...words,
    ...(ignore && { ignore: ignore.map((walk) => pointerInto(body, walk)) }),
    ...(only && { only: only.map((walk) => pointerInto(body, walk)) }),
  }));

function pointerInto(tree: Tree, walk: Style): string {
  if (walk.length === 0) return "";
  const choose = chooser(walk.slice(0, 1));
  // Names with a lone surrogate are skipped. A pointer that holds one is not valid Unicode, so it could not be sent to
  // the implementation under test.
  const children = childrenOf(tree).filter(([name]) => !/\p{Cs}/u.test(name));
  const [name, child] = children.length > 0 ? choose(children) : ["0", tree];
  const step = escapeStep(choose(STEPS)(name));
  return `/${step}${pointerInto(child, walk.slice(1))}`;
}
