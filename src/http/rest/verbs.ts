import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import { memoize } from "../../util/memoize.ts";
import { wordsOf } from "../../util/words.ts";

// What the last word of a POST's path says. `serve`, `report` and `routes` all go by these lists.

/** The end of a path: `/chat/reactions.add` has the stem `chat`, `reactions` and the word `add`. */
export interface Verb {
  readonly stem: readonly string[];
  /** The words are in lower case, so `batch-retrieve` and `batchRetrieve` have the same two. */
  readonly words: readonly string[];
  /** The verb follows a dot, a colon or an underscore, as a method's name does and a collection's does not. */
  readonly isMethod: boolean;
  readonly readRule: "read" | "query" | undefined;
  readonly mayBeOpposite: boolean;
}

/** Verbs that only read. Each must be the whole verb, without its spaces, so `saved-search` and `research` do not match. */
const READS = new Set(
  `search searchall msearch multisearch introspect batchretrieve bulkretrieve
   batchget bulkget batchread mget multiget counttokens fieldcaps`.split(/\s+/),
);
/** A batch verb reads whatever it names, as in `batch-retrieve-counts`, but not in `batch-get-or-create`. */
const READS_MANY = /^(batch|bulk) (retrieve|get) (?!(.* )?(and|or) )/;
/** Words that read where they name a method of a collection, as in `users.list`. In `/items/7:list` they may put an item on sale. */
const READS_AS_METHOD = new Set("list get count describe history".split(" "));
/** Elasticsearch marks its own endpoints with an underscore. */
const READS_AFTER_UNDERSCORE = new Set("count explain validate analyze find".split(" "));
/**
 * Words that mostly read. But in SQL over HTTP a `query` may be an INSERT, a `lookup` may be billed, and to `validate` a
 * ticket uses it up.
 */
const MAY_WRITE = new Set(
  "query list count get find range validate preview estimate lookup retrieve autocomplete".split(" "),
);
/** Words that mostly read where they name a method. But `/domains/example.info` ends in one. */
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
/** A longer name is no verb, and would cost a lookup for each of its words. */
const MAX_WORDS = 4;

export function verbOf(target: string): Verb {
  return verbOfPath(pathOf(target));
}

const verbOfPath = memoize((target): Verb => {
  const stem = segmentsOf(target).map(decodeSegment);
  const last = (stem.pop() ?? "").replace(EXTENSION, "");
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

/** One text for a verb and its place. With other `words`, for that verb in the same place. */
export function verbName({ stem, words: own }: Verb, words = own.join(" ")): string {
  return JSON.stringify([...stem, words]);
}

/** `read` if a POST to this verb only reads, and `query` if it probably does. */
function readRuleOf(
  { stem, words, isMethod }: Pick<Verb, "stem" | "words" | "isMethod">,
  afterUnderscore: boolean,
): Verb["readRule"] {
  const verb = words.join("");
  if (READS.has(verb) || READS_MANY.test(words.join(" "))) return "read";
  if (afterUnderscore && READS_AFTER_UNDERSCORE.has(verb)) return "read";
  // `/places/autocomplete` suggests words, and `/payments/41/autocomplete` completes a payment.
  const readsCollection = verb === "autocomplete" || (isMethod && READS_AS_METHOD.has(verb));
  if (readsCollection && !looksLikeId(stem.at(-1) ?? "")) return "read";
  return MAY_WRITE.has(verb) || (isMethod && MAY_WRITE_AS_METHOD.has(verb)) ? "query" : undefined;
}

/** Whether a segment of a path seems to name one record. A version such as `v2`, or a word such as `oauth2`, does not. */
export function looksLikeId(segment: string): boolean {
  return (
    /[\d{]/.test(segment) &&
    !/^(v\d[\w.]*|[a-z]{4,}\d|[23][a-z]{2}|\d\.\d|\d{4}-\d\d(-\d\d)?)$/i.test(segment)
  );
}

/** Whether a POST to this verb does away with what its stem names. */
export function meansDelete({ words }: Verb): boolean {
  return DELETES.has(words.join(""));
}

/** Whether a name begins with a word for giving something a value, so that A, B, A is three writes. */
export function meansUpdate([first]: readonly string[]): boolean {
  return SETS.has(first);
}

/** Whether an operation's name begins with a word that may only read, as `SearchCatalogItems` does. */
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

/** Any verb X may be the opposite of an unX. But most POSTs go to a collection, whose name is a plural. */
function mayBeOpposite(words: readonly string[]): boolean {
  if (words.length > MAX_WORDS) return false;
  if (words.some((word) => PAIRED.has(word) || word.startsWith("un"))) return true;
  return words.length > 0 && /^[a-z]{3,}$/.test(words.join("")) && !/[^su]s$/.test(words.join(""));
}
