import type { Ms } from "../core/policy.ts";
import { View } from "../core/view.ts";
import type { Store } from "../store/store.ts";

const STILL_FRESH: Ms = 50;

/** Runs a rule, reads the keys that it asked for, and runs it again, until it asks for no more. */
export async function look<T>(store: Store, deadline: Ms, rule: (view: View) => T): Promise<T> {
  const view = new View(store.now());
  for (;;) {
    const result = rule(view);
    const keys = view.takeUnread();
    if (keys.length === 0) return result;
    const assumedAt = view.now;
    const entries = await store.read(keys, deadline);
    view.add(keys, entries, store.now());
    // The rule took these keys for absent. For a new write they are, and it need not run again.
    if (entries.every((entry) => entry === undefined) && view.now - assumedAt < STILL_FRESH) return result;
  }
}
