/** Splits a name in camelCase, snake_case, kebab-case or a similar style into lower-case words. */
export function wordsOf(name: string): string[] {
  return name
    .replace(/(?<=[a-z\d])(?=[A-Z])/g, " ")
    .toLowerCase()
    .split(/[\s_.:[\]-]+/)
    .filter(Boolean);
}
