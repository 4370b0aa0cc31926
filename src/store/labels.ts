const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";

/**
 * Returns a name's label: 18 bits of its FNV-1a hash, as three characters. The index of writes holds the labels of
 * their ids and keys, so that a search reads few records that do not match.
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
