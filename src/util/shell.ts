/** Quotes a word for a POSIX shell, so that a command which is shown to a person can be pasted as it is. */
export function shellWord(word: string): string {
  return /^[\w:./@+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
