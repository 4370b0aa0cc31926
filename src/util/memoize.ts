const MAX_ENTRIES = 500;
const MAX_KEY_LENGTH = 200;

/**
 * Caches a pure function whose inputs repeat often, such as header names or paths. Callers share the results, and must
 * not change them.
 */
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

/** Caches a pure function of an object, such as a route. A result is kept only as long as its object. */
export function memoizeWeakly<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}
