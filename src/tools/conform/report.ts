import { printable } from "../../journal/terminal.ts";
import { decoder } from "../../key/utf8.ts";
import type { Disagreement, FailedCase, FailedVector } from "./check.ts";
import { workings } from "./oracle.ts";
import { asciiJson, requestLine } from "./protocol.ts";

type LabelledLine = readonly [label: string, text: string | undefined];

/** How many failed vectors are shown in full. The rest are only named, because one mistake can fail most of them. */
const VECTORS_IN_FULL = 3;

const MAX_WIDTH = 400;

export const count = (number: number): string => number.toLocaleString("en-US");

export function vectorsReport(total: number, failed: readonly FailedVector[]): string {
  if (failed.length === 0) return `${total} vectors agree.`;
  const details = failed.map((vector, index) => {
    const heading = `Vector "${vector.name}" disagrees.`;
    return index < VECTORS_IN_FULL ? `${heading}\n${table(rowsOf(vector))}\n` : heading;
  });
  return [...details, `${failed.length} of ${total} vectors disagree.`].join("\n");
}

export function caseReport(failed: FailedCase, seed: number, command: readonly string[]): string {
  const { replay } = failed;
  const flags = `--level ${replay.level} --seed ${replay.seed} --runs ${replay.runs}`;
  const again: LabelledLine = ["replay", `writegate conform ${flags} -- ${command.map(shellWord).join(" ")}`];
  return `\nCase ${count(failed.agreed + 1)} of seed ${seed} disagrees. Shrunk:\n${table([...rowsOf(failed), again])}`;
}

function rowsOf({ input, expected, actual }: Disagreement): LabelledLine[] {
  const { resource, form, canonical, why } = workings(input, expected) ?? {};
  return [
    ["input", requestLine(input)],
    ["body", clipped(visible(decoder.decode(input.body))) || "(empty)"],
    ["expected", clipped(asciiJson(expected))],
    ["  resource", resource && visible(resource)],
    ["  form", why ? `${form} (${visible(why)})` : form],
    ["  canonical", canonical && clipped(visible(canonical))],
    ["actual", clipped(asciiJson(actual))],
  ];
}

function table(rows: readonly LabelledLine[]): string {
  return rows.flatMap(([label, text]) => (text ? `  ${label.padEnd(12)} ${printable(text)}` : [])).join("\n");
}

/**
 * Shows each character outside printable ASCII as `<U+XXXX>`, so that NFC and NFD text can be told apart. The form
 * `\uXXXX` is avoided, because the reader could mistake it for a JSON escape that is really in the body.
 */
function visible(text: string): string {
  return text.replace(/[^ -~]/gu, (character) => {
    return `<U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}>`;
  });
}

function clipped(text: string): string {
  return text.length > MAX_WIDTH ? `${text.slice(0, MAX_WIDTH)}…` : text;
}

function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
