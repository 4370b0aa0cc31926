import fc from "fast-check";
import type { KeyOptions } from "../../../key/index.ts";
import { escapeStep } from "../../../key/pointer.ts";
import { choice, chooser, type Style } from "./style.ts";
import { childrenOf, type Tree } from "./tree.ts";

/**
 * Lists of random choices, which `pointerInto` turns into JSON pointers once the body is known. A pointer generated
 * without the body would almost never match anything.
 */
const walks = fc.array(fc.array(choice, { minLength: 1, maxLength: 3 }), { maxLength: 2 });

const STEPS: readonly ((name: string) => string)[] = [
  (name) => name,
  (name) => name,
  (name) => name,
  (name) => name,
  () => "*",
  (name) => name.normalize("NFD"),
  // A step such as `01` must not match an array item, so this catches a port that parses steps as numbers.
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
  // Names with a lone surrogate are skipped, because a pointer that holds one could not be sent to the port.
  const children = childrenOf(tree).filter(([name]) => !/\p{Cs}/u.test(name));
  const [name, child] = children.length > 0 ? choose(children) : ["0", tree];
  const step = escapeStep(choose(STEPS)(name));
  return `/${step}${pointerInto(child, walk.slice(1))}`;
}
