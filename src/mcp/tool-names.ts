// Many servers give no hints, so a tool's name is the only sign that it only reads and may be polled. Mistaking a write
// for a read lets a duplicate through, whereas the opposite mistake only makes the model redeem a ticket. So a name
// that could mean either counts as writing.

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
  // The verb may be the second word, because the first may name the server. But in a name of only two words, the second
  // is taken as a noun, as in `deposit_check`.
  const verbAt = READING.has(words[0]) ? 0 : words.length > 2 && READING.has(words[1]) ? 1 : undefined;
  if (verbAt === undefined)
    return /^(status|progress)$/.test(words.at(-1) ?? "") && !words.some((word) => WRITING.has(word));
  if (words[verbAt] === "check" && /^(in|out|off)$/.test(words[verbAt + 1] ?? "")) return false;
  // After a leading verb, a word such as `post` is a noun, unless it is a second verb, as in `get_or_create_user`.
  return !words.some(
    (word, at) => WRITING.has(word) && (verbAt === 1 || /^(and|or|then)$/.test(words[at - 1])),
  );
}
