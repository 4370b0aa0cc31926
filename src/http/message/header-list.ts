import { memoize } from "../../util/memoize.ts";

/**
 * A handler trusts these headers, so only the gateway may set them. Some servers read an underscore in a header's name
 * as a hyphen.
 */
export const RECEIPT_HEADERS = ["write-receipt", "write-effect-key"].flatMap(spellingsOf);

function spellingsOf(name: string): string[] {
  const at = name.indexOf("-");
  if (at === -1) return [name];
  return spellingsOf(name.slice(at + 1)).flatMap((rest) =>
    [..."-_"].map((joint) => name.slice(0, at) + joint + rest),
  );
}

/** RFC 9110, section 7.6.1, and the headers that only a proxy's own client or server may set. */
const HOP_BY_HOP = new Set([
  ...RECEIPT_HEADERS,
  "connection",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

/** A string that is reused compares and hashes faster than a new one. */
const lowerCase = memoize((name) => name.toLowerCase());

/** Header fields in their own order and spelling, repeats included. Names are asked for in lower case. */
export class HeaderList {
  /** Names and values in turn, as Node and undici take them. */
  readonly flat: string[];
  private readonly names: string[];

  constructor(flat: readonly string[] = []) {
    this.flat = flat.slice();
    this.names = [];
    for (let at = 0; at < flat.length; at += 2) this.names.push(lowerCase(flat[at]));
  }

  /** All values, joined as one list. */
  get(name: string, separator = ", "): string | undefined {
    const at = this.names.indexOf(name);
    if (at === -1) return undefined;
    return this.names.includes(name, at + 1) ? this.all(name).join(separator) : this.flat[2 * at + 1];
  }

  first(name: string): string | undefined {
    const at = this.names.indexOf(name);
    return at === -1 ? undefined : this.flat[2 * at + 1];
  }

  all(name: string): string[] {
    const values: string[] = [];
    for (let at = this.names.indexOf(name); at !== -1; at = this.names.indexOf(name, at + 1)) {
      values.push(this.flat[2 * at + 1]);
    }
    return values;
  }

  /** The items of a comma-separated header, in lower case. */
  tokens(name: string): string[] {
    const list = this.get(name)?.toLowerCase();
    if (!list) return [];
    return list.includes(",")
      ? list
          .split(",")
          .map((item) => item.trim())
          .filter(Boolean)
      : [list.trim()];
  }

  forEach(visit: (name: string, value: string, spelling: string) => void): void {
    const { names, flat } = this;
    for (let at = 0; at < names.length; at++) visit(names[at], flat[2 * at + 1], flat[2 * at]);
  }

  add(name: string, value: string): this {
    this.names.push(lowerCase(name));
    this.flat.push(name, value);
    return this;
  }

  /** Replaces a header. Undefined removes it. */
  set(name: string, value: string | undefined): this {
    const lower = lowerCase(name);
    for (let at = this.names.indexOf(lower); at !== -1; at = this.names.indexOf(lower, at)) {
      this.names.splice(at, 1);
      this.flat.splice(2 * at, 2);
    }
    if (value === undefined) return this;
    this.names.push(lower);
    this.flat.push(name, value);
    return this;
  }

  without(unwanted: (name: string) => boolean): HeaderList {
    const copy = new HeaderList();
    for (let at = 0; at < this.names.length; at++) {
      if (unwanted(this.names[at])) continue;
      copy.names.push(this.names[at]);
      copy.flat.push(this.flat[2 * at], this.flat[2 * at + 1]);
    }
    return copy;
  }

  /** A copy with only what is meant for the far end. */
  endToEnd(): HeaderList {
    const named = this.tokens("connection");
    return this.without((name) => HOP_BY_HOP.has(name) || named.includes(name));
  }
}
