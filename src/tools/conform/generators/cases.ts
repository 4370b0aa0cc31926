import fc from "fast-check";
import type { KeyOptions } from "../../../key/index.ts";
import { encoder } from "../../../key/utf8.ts";
import { deepJsonText } from "./deep.ts";
import { hazardousJsonText, iJsonText, jsonText } from "./documents.ts";
import { hazardousTree } from "./hazards.ts";
import { malformedJson } from "./malformed.ts";
import { jsonType, multipart, otherType } from "./media.ts";
import { optionsFor } from "./options.ts";
import { spell } from "./spell.ts";
import { chooser, style } from "./style.ts";
import { target, wholeUrl } from "./targets.ts";
import { NULL, safeTree } from "./tree.ts";

export interface JcsCase {
  readonly body: Uint8Array;
}

export interface CoreCase extends JcsCase {
  readonly operation: string;
  readonly resource: string;
}

export interface FullCase extends CoreCase {
  readonly contentType: string;
  readonly options: KeyOptions;
}

const bytesOf = (texts: fc.Arbitrary<string>): fc.Arbitrary<Uint8Array> =>
  texts.map((text) => encoder.encode(text));

const operation = fc.constantFrom("POST", "PATCH", "PUT", "DELETE", "post", "patch");

const jsonBody = fc.oneof(
  { withCrossShrink: true },
  // The empty body comes first, so that a failure caused by the URL shrinks to a case without a body.
  fc.constant(new Uint8Array()),
  { arbitrary: bytesOf(jsonText), weight: 32 },
  { arbitrary: bytesOf(hazardousJsonText), weight: 8 },
  { arbitrary: malformedJson, weight: 6 },
  { arbitrary: bytesOf(jsonText.map((text) => `\u{feff}${text}`)), weight: 2 },
  bytesOf(deepJsonText),
);

const pointedJson = fc
  .tuple(jsonType, fc.oneof({ arbitrary: safeTree, weight: 5 }, hazardousTree), optionsFor, style)
  .map(([contentType, tree, options, choices]) => ({
    contentType,
    options: options(tree),
    body: encoder.encode(spell(tree, chooser(choices))),
  }));

const anyContent = fc.oneof(
  { arbitrary: fc.record({ contentType: jsonType, body: jsonBody }), weight: 6 },
  fc.record({ contentType: otherType, body: jsonBody }),
  multipart,
);

const content = fc.oneof(
  { withCrossShrink: true },
  fc.tuple(anyContent, optionsFor).map(([given, options]) => ({ ...given, options: options(NULL) })),
  pointedJson,
);

/** `jcsCase`, `coreCase` and `fullCase` generate the cases that `writegate conform` sends at its three levels. */
export const jcsCase: fc.Arbitrary<JcsCase> = bytesOf(iJsonText).map((body) => ({ body }));

export const coreCase: fc.Arbitrary<CoreCase> = fc
  .tuple(operation, target, jsonBody)
  .map(([operation, resource, body]) => ({ operation, resource, body }));

export const fullCase: fc.Arbitrary<FullCase> = fc
  .tuple(operation, fc.oneof({ withCrossShrink: true }, { arbitrary: target, weight: 7 }, wholeUrl), content)
  .map(([operation, resource, rest]) => ({ operation, resource, ...rest }));
