/** The names that were asked for, or all of them if none was. */
export function chosen<Name extends string>(asked: readonly string[], known: readonly Name[]): Name[] {
  const stranger = asked.find((name) => !known.includes(name as Name));
  if (stranger !== undefined) throw new Error(`there is no "${stranger}". Choose from ${known.join(", ")}`);
  return known.filter((name) => asked.length === 0 || asked.includes(name));
}

export function positive(flag: string, text: string): number {
  if (!(Number(text) > 0)) throw new Error(`--${flag} takes a number above 0, not "${text}"`);
  return Number(text);
}

export function whole(flag: string, text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${flag} takes a whole number above 0, not "${text}"`);
  return Number(text);
}
