/** The words of a name in any style, in lower case. */
export function wordsOf(name: string): string[] {
  return name
    .replace(/(?<=[a-z\d])(?=[A-Z])/g, " ")
    .toLowerCase()
    .split(/[\s_.:[\]-]+/)
    .filter(Boolean);
}
