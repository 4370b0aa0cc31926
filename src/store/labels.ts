const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";

/**
 * Returns the label of a search term, such as a request id. A label is a three-character hash that is kept in the index
 * of writes, so that a search reads only the records that may match.
 */
export function labelOf(name: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  // The label is the top 18 bits of the FNV-1a hash.
  return DIGITS[hash >>> 26] + DIGITS[(hash >>> 20) & 63] + DIGITS[(hash >>> 14) & 63];
}

export function labelsOf(names: readonly string[]): string {
  let labels = "";
  for (const name of names) labels += labelOf(name);
  return labels;
}
