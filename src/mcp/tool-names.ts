// Guesses from a tool's name whether it only reads, because many servers give no hints. A model must be free to repeat
// a read, for example to poll a job.

const wordsIn = (text: string): ReadonlySet<string> => new Set(text.split(/\s+/));

const READING = wordsIn("get list search check wait read find fetch describe show view lookup poll count");
const WRITING = wordsIn(
  `add append apply approve archive assign book buy cancel change charge claim clear close commit create delete edit
   increment insert invite join lock log mark modify move pay post publish push put record refund remove rename replace report
   reserve reset save send set share submit subscribe sync toggle transfer tweet update upload upsert write`,
);

/** Whether a name such as `get_order`, `github.listIssues` or `job_status` says that its tool only reads. */
export function readsByName(name: string): boolean {
  const words = name
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter(Boolean);
  // The reading verb is the first word, or it follows a one-word prefix, as in `github_list_issues`. A name of only two
  // words is assumed to have no prefix, because its second word may be a noun, as in `deposit_check`.
  const verbAt = READING.has(words[0]) ? 0 : words.length > 2 && READING.has(words[1]) ? 1 : undefined;
  // A name with no clear sign of reading counts as a write, which is the safer mistake. A write taken for a read could
  // be duplicated, whereas a read taken for a write only needs a ticket to be repeated.
  if (verbAt === undefined)
    return /^(status|progress)$/.test(words.at(-1) ?? "") && !words.some((word) => WRITING.has(word));
  if (words[verbAt] === "check" && /^(in|out|off)$/.test(words[verbAt + 1] ?? "")) return false;
  // In `add_list_item`, the second word looks like a reading verb, but the tool writes. So a name of this shape counts
  // as a read only if it has no word such as "add".
  if (verbAt === 1) return !words.some((word) => WRITING.has(word));
  // In a name that starts with a reading verb, a writing word counts only after "and", "or" or "then". So `get_post`
  // reads, and `get_or_create_user` writes.
  return !words.some((word, at) => WRITING.has(word) && /^(and|or|then)$/.test(words[at - 1]));
}
