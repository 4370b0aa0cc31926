import { demand } from "./key-error.ts";
import { type Pointer, parsePointer } from "./pointer.ts";

/**
 * The route options that shape a key. A client must use the same ones as its route, or its keys will differ from the
 * gateway's.
 */
export interface KeyOptions {
  /** Whether members that are `null` are left out of the key. Default: `omit`, but `keep` for PATCH. */
  readonly nulls?: "omit" | "keep";
  /** Whether strings are normalised to Unicode's NFC. Default: `nfc`. */
  readonly unicode?: "nfc" | "keep";
  /**
   * How numbers are keyed. Default: `jcs`.
   * - `jcs` rounds a number to the nearest double, as RFC 8785 does. To keep large ids apart, it does not round
   *   integers of up to 21 digits, or any number with more than 17 significant digits.
   * - `exact` never rounds.
   */
  readonly numbers?: "jcs" | "exact";
  /** JSON pointers to values that are left out of the key. `*` stands for any name or index. */
  readonly ignore?: readonly string[];
  /** JSON pointers to the only values that count towards the key. */
  readonly only?: readonly string[];
  /**
   * What happens to malformed JSON: `reject` throws a KeyError, and `forward` keys its raw bytes. Default: `reject`.
   */
  readonly invalidJson?: "reject" | "forward";
}

export interface Rules {
  readonly omitNulls: boolean;
  readonly nfc: boolean;
  readonly exactNumbers: boolean;
  readonly ignore: readonly Pointer[];
  readonly only: readonly Pointer[];
  readonly forwardInvalid: boolean;
}

export function resolveRules(operation: string, options: KeyOptions): Rules {
  const nfc = !isOther(options, "unicode", "nfc", "keep");
  const pointers = (name: "ignore" | "only", texts = options[name] ?? []): Pointer[] => {
    demand(Array.isArray(texts), name, "a list");
    return texts.map((text) => parsePointer(nfc ? text.normalize("NFC") : text));
  };
  return {
    // Nulls are kept by default in a PATCH, because there null means "clear this field" (RFC 7396).
    omitNulls: !(isOther(options, "nulls", "omit", "keep") ?? operation === "PATCH"),
    nfc,
    exactNumbers: !!isOther(options, "numbers", "jcs", "exact"),
    ignore: pointers("ignore"),
    only: pointers("only"),
    forwardInvalid: !!isOther(options, "invalidJson", "reject", "forward"),
  };
}

/**
 * Reads an option that has two allowed values, such as `nulls: "omit" | "keep"`. Returns false for the value `usual`,
 * true for the value `other`, and undefined if the option is not set. Any other value throws.
 */
function isOther(
  options: KeyOptions,
  name: keyof KeyOptions,
  usual: string,
  other: string,
): boolean | undefined {
  const value = options[name];
  if (value === undefined) return value;
  demand(value === usual || value === other, name, `"${usual}" or "${other}"`);
  return value === other;
}
