import type { Sample } from "./meter.ts";

const MAX_NAMES = 100;
const MAX_LENGTH = 128;

/** Names that callers choose, of which only so many are told apart. */
export class Names {
  private readonly known = new Set<string>();

  /** Undefined if the name has no place. One that the API refuses earns none, so guesses cannot use the places up. */
  admit(name: string, { outcome }: Sample): string | undefined {
    if (this.known.has(name)) return name;
    const taken = outcome === "applied" || outcome === "unknown";
    if (!taken || name.length > MAX_LENGTH || this.known.size >= MAX_NAMES) return undefined;
    this.known.add(name);
    return name;
  }
}
