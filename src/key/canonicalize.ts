import serialize from "canonicalize";

/**
 * Returns a value's canonical JSON by plain RFC 8785. Unlike the content key, it keeps nulls and does not apply NFC.
 * Throws for NaN, infinity and lone surrogates.
 */
export function canonicalize(value: unknown): string {
  // The `canonicalize` package would write invalid JSON for a function or a sparse array. A round trip through
  // JSON.stringify and JSON.parse first turns the value into plain data.
  return serialize(JSON.parse(JSON.stringify(value, refuseNonFinite) ?? refuse(typeof value))) as string;
}

/** Throws for NaN and infinity, as RFC 8785 demands in section 3.2.2.3. JSON.stringify would write them as null. */
function refuseNonFinite(_name: string, value: unknown): unknown {
  return typeof value === "number" && !Number.isFinite(value) ? refuse(value) : value;
}

function refuse(what: unknown): never {
  throw new TypeError(`JSON has no form for ${what}`);
}
