const MAX_ENTRIES = 500;
const MAX_KEY_LENGTH = 200;

/** For a pure function of a header's name or a path, of which traffic has few. Its results must not be changed. */
export function memoize<Value>(compute: (key: string) => Value): (key: string) => Value {
  const known = new Map<string, Value>();
  return (key) => {
    let value = known.get(key);
    if (value !== undefined || known.has(key)) return value as Value;
    value = compute(key);
    if (known.size === MAX_ENTRIES) known.clear();
    if (key.length <= MAX_KEY_LENGTH) known.set(key, value);
    return value;
  };
}
