import { canonicalize, contentKey, type Explanation, explainKey, KeyError } from "../../key/index.ts";
import { decoder } from "../../key/utf8.ts";
import type { Case, PortAnswer } from "./protocol.ts";

/**
 * Returns the answer that the implementation under test must give to a generated case, as this package's own key code
 * computes it.
 */
export function rightAnswer(input: Case): PortAnswer {
  if (!("operation" in input)) return { canonical: canonicalize(JSON.parse(decoder.decode(input.body))) };
  try {
    return { key: contentKey(input, "options" in input ? input.options : {}) };
  } catch (error) {
    if (!(error instanceof KeyError)) throw error;
    return { error: error.code };
  }
}

/** Returns the parts that were hashed into the expected key, because two hashes alone do not show why they differ. */
export function workings(input: Case, expected: PortAnswer): Explanation | undefined {
  if (!("operation" in input && "key" in expected)) return undefined;
  return explainKey(input, "options" in input ? input.options : {});
}
