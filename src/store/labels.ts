const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";

/**
 * Returns the label of a search term, such as a request id: 18 bits of its FNV-1a hash, as three characters. The index
 * of writes holds the labels of each write's ids and content key, so a search can skip most records without reading
 * them.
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
