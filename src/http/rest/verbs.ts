import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import { memoize } from "../../util/memoize.ts";
import { wordsOf } from "../../util/words.ts";

// This file guesses what a POST does from its verb, which is the last words of its path, such as `search` in
// `/users/search`. The `serve`, `report` and `routes` commands all use these word lists.

/**
 * A path, split into its verb (`words`) and the parts before it (`stem`).
 * For `/chat/reactions.add`, `stem` is [chat, reactions] and `words` is [add].
 */
export interface Verb {
  readonly stem: readonly string[];
  /** The words are split and put in lower case, so `batch-retrieve` and `batchRetrieve` both give [batch, retrieve]. */
  readonly words: readonly string[];
  /**
   * True if the verb follows a dot, a colon or a leading underscore, as in `/users.list`, `/users:list` or `/_count`.
   * It is then probably the name of an RPC method, whereas a plain segment may name a collection.
   */
  readonly isMethod: boolean;
  readonly readRule: "read" | "query" | undefined;
  readonly mayBeOpposite: boolean;
}

/**
 * A POST only reads if its path ends in one of these words, as `/orders/search` does. Separators are ignored, so
 * `batch-get` matches `batchget`. The whole name must match, so `saved-search` and `research` do not.
 */
const READS = new Set(
  `search searchall msearch multisearch introspect batchretrieve bulkretrieve
   batchget bulkget batchread mget multiget counttokens fieldcaps`.split(/\s+/),
);
/**
 * Matches a batch read's verb followed by a noun, such as `batch-retrieve-counts`. It does not match if "and" or "or"
 * comes later, because an action such as `batch-get-or-create` may write.
 */
const READS_MANY = /^(batch|bulk) (retrieve|get) (?!(.* )?(and|or) )/;
/**
 * Words that mark a POST as read-only when they name an RPC method of a collection, as in `/users.list`. They are not
 * taken as read-only after a record's id, because `/items/7:list` may put item 7 on sale.
 */
const READS_AS_METHOD = new Set("list get count describe history".split(" "));
/** Words that mark a POST as read-only if they follow an underscore, as in Elasticsearch's `_count`. */
const READS_AFTER_UNDERSCORE = new Set("count explain validate analyze find".split(" "));
/**
 * Words that usually mean a read, but not always: an SQL `query` may be an INSERT, a `lookup` may be billed, and to
 * `validate` a voucher may use it up.
 */
const MAY_WRITE = new Set(
  "query list count get find range validate preview estimate lookup retrieve autocomplete".split(" "),
);
/**
 * RPC method names that usually mean a read, as in `/users.info`. Such a POST may still write: in
 * `/domains/example.info`, the `.info` is part of a domain name and not a method.
 */
const MAY_WRITE_AS_METHOD = new Set("info describe history suggest explain analyze".split(" "));

const OPPOSITES = `start/stop enable/disable activate/deactivate reactivate/deactivate suspend/activate
  suspend/reactivate suspend/resume pause/resume open/close reopen/close attach/detach login/logout add/remove
  join/leave invite/kick connect/disconnect grant/revoke acquire/release show/hide on/off archive/restore
  trash/restore`
  .split(/\s+/)
  .map((pair) => pair.split("/"));
const PAIRED = new Set(OPPOSITES.flat());

const SETS = new Set("update modify edit set rename".split(" "));
const DELETES = new Set("delete destroy remove cancel void discard".split(" "));

export const EXTENSION = /\.(json|xml|php|aspx?|do|cgi)$/i;
/**
 * If a verb has more words than this, the gateway does not look for its opposites (such as `remove member` for
 * `add member`), because each word adds look-ups in the store.
 */
const MAX_WORDS = 4;

export function verbOf(target: string): Verb {
  return verbOfPath(pathOf(target));
}

const verbOfPath = memoize((target): Verb => {
  const stem = segmentsOf(target).map(decodeSegment);
  const last = (stem.pop() ?? "").replace(EXTENSION, "");
  // The verb is the last segment, or only the part after that segment's last dot or colon.
  const start = Math.max(last.lastIndexOf("."), last.lastIndexOf(":")) + 1;
  if (start > 0) stem.push(last.slice(0, start - 1));
  const words = wordsOf(last.slice(start));
  const isMethod = start > 0 || last.startsWith("_");
  return {
    stem,
    words,
    isMethod,
    readRule: readRuleOf({ stem, words, isMethod }, last.startsWith("_")),
    mayBeOpposite: mayBeOpposite(words),
  };
});

/**
 * Returns a string that identifies a path by its stem and its verb, such as `/jobs/7` and `start` for `/jobs/7/start`.
 * Pass `words`, such as "stop", to get the string for the same stem with another verb.
 */
export function verbName({ stem, words: own }: Verb, words = own.join(" ")): string {
  return JSON.stringify([...stem, words]);
}

/**
 * Judges a POST by the last words of its path, such as `search` in `/users/search`. Returns `read` if the POST only
 * reads, and `query` if it probably only reads.
 */
function readRuleOf(
  { stem, words, isMethod }: Pick<Verb, "stem" | "words" | "isMethod">,
  afterUnderscore: boolean,
): Verb["readRule"] {
  const verb = words.join("");
  if (READS.has(verb) || READS_MANY.test(words.join(" "))) return "read";
  if (afterUnderscore && READS_AFTER_UNDERSCORE.has(verb)) return "read";
  // `autocomplete` and RPC methods such as `.list` count as reads only if they do not follow a record's id. For
  // example, `/places/autocomplete` suggests words, but `/payments/41/autocomplete` completes a payment.
  const readsCollection = verb === "autocomplete" || (isMethod && READS_AS_METHOD.has(verb));
  if (readsCollection && !looksLikeId(stem.at(-1) ?? "")) return "read";
  // These verbs usually read, but might write. So the POST gets the rule `query`, which stops only evident retries,
  // such as an equal POST that arrives before the first is answered.
  return MAY_WRITE.has(verb) || (isMethod && MAY_WRITE_AS_METHOD.has(verb)) ? "query" : undefined;
}

/** Whether a segment of a path seems to name one record. A version such as `v2`, or a word such as `oauth2`, does not. */
export function looksLikeId(segment: string): boolean {
  return (
    /[\d{]/.test(segment) &&
    !/^(v\d[\w.]*|[a-z]{4,}\d|[23][a-z]{2}|\d\.\d|\d{4}-\d\d(-\d\d)?)$/i.test(segment)
  );
}

/** Returns true if a POST to this verb deletes or cancels the record that the path before it names. */
export function meansDelete({ words }: Verb): boolean {
  return DELETES.has(words.join(""));
}

/** Returns true if an operation's name, given as words, begins with a verb such as `update`, `set` or `rename`. */
export function meansUpdate([first]: readonly string[]): boolean {
  return SETS.has(first);
}

/** Whether an operation's name begins with a word that suggests a read, as `SearchCatalogItems` does. */
export function mayMeanRead([first]: readonly string[]): boolean {
  return READS.has(first) || MAY_WRITE.has(first) || first === "calculate";
}

/** The verbs that undo this one: `stop` for `start`, `unpin` for `pin`, `remove member` for `add member`. */
export function oppositesOf({ words }: Verb): string[] {
  if (words.length > MAX_WORDS) return [];
  return words.flatMap((word, at) => {
    const paired = OPPOSITES.filter((pair) => pair.includes(word)).flat();
    const others = [...paired, `un${word}`, word.replace(/^un/, "")].filter((other) => other !== word);
    return others.map((other) => words.with(at, other).join(" "));
  });
}

/** Returns true if this verb might undo another, as `stop` undoes `start`. */
function mayBeOpposite(words: readonly string[]): boolean {
  if (words.length > MAX_WORDS) return false;
  if (words.some((word) => PAIRED.has(word) || word.startsWith("un"))) return true;
  // Any other word might undo its "un" form, as `pin` undoes `unpin`. Plurals are excluded, because a plural such as
  // `/orders` names a collection and is not a verb.
  return words.length > 0 && /^[a-z]{3,}$/.test(words.join("")) && !/[^su]s$/.test(words.join(""));
}
