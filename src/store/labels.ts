const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";

/**
 * 18 bits of a name's FNV-1a hash, as three characters. A list carries the labels of its writes, so that a search need
 * read few records but those that it wants.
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
