import type { Difference } from "../contract.ts";
import { element } from "./dom.ts";

/** The part where two values differ is shown with this many unchanged characters before and after it. */
const CONTEXT = 16;
/** If the differing part is long, only this many characters of its start and of its end are shown, with "…" between. */
const MARKED = 30;

export function tableOf(differences: readonly Difference[]): HTMLElement {
  const rows = differences.map(({ pointer, a, b }) =>
    element(
      "tr",
      "",
      element("td", "", element("code", "", pointer || "(the body)")),
      cellOf(a, b),
      cellOf(b, a),
    ),
  );
  return element(
    "table",
    "",
    element("tr", "", ...["At", "A", "B"].map((text) => element("th", "", text))),
    ...rows,
  );
}

/** Shows an excerpt of `value`, with the part that differs from `other` marked. */
function cellOf(value: string | null, other: string | null): HTMLElement {
  if (value === null) return element("td", "faint", "absent");
  const [own, others] = [[...value], [...(other ?? "")]];
  const shortest = Math.min(own.length, others.length);
  let head = 0;
  while (head < shortest && own[head] === others[head]) head++;
  let tail = 0;
  while (head + tail < shortest && own.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const end = own.length - tail;

  const before = `${head > CONTEXT ? "…" : ""}${own.slice(Math.max(0, head - CONTEXT), head).join("")}`;
  const after = `${own.slice(end, end + CONTEXT).join("")}${tail > CONTEXT ? "…" : ""}`;
  const differing = own.slice(head, end);
  if (differing.length > 2 * MARKED) differing.splice(MARKED, differing.length - 2 * MARKED, "…");
  const mark = element("mark", "", visible(differing.join("")));
  return element("td", "", element("code", "", visible(before), mark, visible(after)));
}

/** Shows a space as a dot, and any other invisible character as its code. */
function visible(text: string): string {
  return text.replace(/[\p{Z}\p{C}\p{Default_Ignorable_Code_Point}]/gu, (character) =>
    character === " " ? "·" : `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}
