const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";

/**
 * Returns a search term's label: a three-character hash (18 bits of FNV-1a). The index of writes keeps a label for each
 * term that a write can be found by, such as its request id. A search compares labels first, and so reads only the few
 * records that may match.
 */
export function labelOf(name: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  return DIGITS[hash >>> 26] + DIGITS[(hash >>> 20) & 63] + DIGITS[(hash >>> 14) & 63];
}

export function labelsOf(names: readonly string[]): string {
  let labels = "";
  for (const name of names) labels += labelOf(name);
  return labels;
}
