import serialize from "canonicalize";

/** Plain RFC 8785: no NFC, and nulls stay. Throws for NaN, infinity and lone surrogates. */
export function canonicalize(value: unknown): string {
  // The package prints holes and functions as invalid JSON, so it is given plain data only.
  const text: string | undefined = JSON.stringify(value, refuseNonFinite);
  const canonical = text === undefined ? undefined : serialize(JSON.parse(text));
  if (canonical === undefined) throw new TypeError(`JSON has no form for ${typeof value}`);
  return canonical;
}

/** RFC 8785, section 3.2.2.3: these are errors, where JSON.stringify would print null. */
function refuseNonFinite(_name: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`JSON has no form for ${value}`);
  }
  return value;
}
