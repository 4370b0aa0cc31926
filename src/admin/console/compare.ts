import type { Comparison, Difference, KeyedBody } from "../contract.ts";
import { call } from "./api.ts";
import { element, one } from "./dom.ts";

const TYPING_PAUSE_MS = 150;

const form = one<HTMLFormElement>("#compare");
let typing: number | undefined;
let latest = 0;

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(compare, TYPING_PAUSE_MS);
});

/** The gateway does the keying, because it knows the route's options. */
export async function compare(): Promise<void> {
  const turn = ++latest;
  const shown = await call<Comparison>(
    "compare",
    JSON.stringify(Object.fromEntries(new FormData(form))),
  ).then(partsOf, (error: Error) => [element("p", "fault", error.message)]);
  if (turn === latest) one("#comparison").replaceChildren(...shown);
}

function partsOf({ equal, route, reasons, differences, a, b }: Comparison): HTMLElement[] {
  const verdict = equal ? "Equal keys" : a.key && b.key ? "Different keys" : "No key";
  const summary = element(
    "p",
    "",
    element("strong", `badge ${equal ? "good" : "fault"}`, verdict),
    ` ${reasons.join(" ")} `,
    route && element("span", "faint", `By the route ${route}.`),
  );
  const bodies = element("div", "pair", ...[a, b].map(bodyOf));
  return [bodies, summary, ...(differences.length > 0 ? [tableOf(differences)] : [])];
}

function bodyOf({ key, canonical }: KeyedBody): HTMLElement {
  return element("div", "", element("code", "", canonical), element("code", "faint", key));
}

function tableOf(differences: readonly Difference[]): HTMLElement {
  const cell = (text: string | null): HTMLElement =>
    text === null ? element("td", "faint", "absent") : element("td", "", element("code", "", text));
  return element(
    "table",
    "",
    element("tr", "", ...["At", "A", "B"].map((text) => element("th", "", text))),
    ...differences.map(({ pointer, a, b }) =>
      element("tr", "", ...[pointer || "(the body)", a, b].map(cell)),
    ),
  );
}
