import { memoize } from "../../util/memoize.ts";

/**
 * The API's handler trusts these headers, so only the gateway may set them. Each is listed in all its spellings, because
 * some servers read an underscore in a header's name as a hyphen.
 */
export const RECEIPT_HEADERS = ["write-receipt", "write-effect-key"].flatMap(spellingsOf);

function spellingsOf(name: string): string[] {
  const at = name.indexOf("-");
  if (at === -1) return [name];
  return spellingsOf(name.slice(at + 1)).flatMap((rest) =>
    [..."-_"].map((joint) => name.slice(0, at) + joint + rest),
  );
}

/**
 * The headers that are never forwarded: the hop-by-hop ones (RFC 9110, section 7.6.1), and those that only the gateway
 * may set.
 */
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

/** Lower-case names are cached, because a string that is reused compares and hashes faster than a new one. */
const lowerCase = memoize((name) => name.toLowerCase());

/** A list of headers that keeps their order, spelling and repeats. Look-ups take the name in lower case. */
export class HeaderList {
  /** The names and values, alternating, as Node and undici take them. */
  readonly flat: string[];
  private readonly names: string[];

  constructor(flat: readonly string[] = []) {
    this.flat = flat.slice();
    this.names = [];
    for (let at = 0; at < flat.length; at += 2) this.names.push(lowerCase(flat[at]));
  }

  /** Returns all values of the header, joined by `separator`. */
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

  /** Replaces a header, or removes it if `value` is undefined. */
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

  /** Returns a copy without the hop-by-hop headers, including those that the Connection header names. */
  endToEnd(): HeaderList {
    const named = this.tokens("connection");
    return this.without((name) => HOP_BY_HOP.has(name) || named.includes(name));
  }
}
