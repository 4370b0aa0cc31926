import type { Comparison, KeyedBody } from "../contract.ts";
import { call, wasRejected } from "./api.ts";
import { tableOf } from "./difference.ts";
import { element, one } from "./dom.ts";

const TYPING_PAUSE_MS = 150;

const form = one<HTMLFormElement>("#compare");
/**
 * The inputs for the two request bodies to compare. A text area turns every line break into LF. So each text area has a
 * menu in which the operator says whether the real body uses LF or CRLF.
 */
const bodies = ["a", "b"].map((name) => ({
  name,
  area: one<HTMLTextAreaElement>(`#body-${name}`),
  breaks: one<HTMLSelectElement>(`#breaks-${name}`),
}));
let typing: number | undefined;
let latest = 0;
let isDue = true;

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(compare, TYPING_PAUSE_MS);
});
for (const { area, breaks } of bodies) {
  const adopt = (text: string | null | undefined): void => {
    if (text?.includes("\n")) breaks.value = text.includes("\r\n") ? "CRLF" : "LF";
  };
  area.addEventListener("paste", ({ clipboardData }) => adopt(clipboardData?.getData("text")));
  area.addEventListener("drop", ({ dataTransfer }) => adopt(dataTransfer?.getData("text")));
  area.addEventListener("beforeinput", ({ inputType, data }) => inputType === "insertText" && adopt(data));
}

/** Compares the bodies when the page opens, and again if the gateway failed to answer the last time. */
export function compareIfDue(): void {
  if (isDue) void compare();
}

/**
 * Asks the gateway to compare the bodies, and shows the result. The console cannot compare them itself, because only
 * the gateway knows the route's options for content keys.
 */
async function compare(): Promise<void> {
  const turn = ++latest;
  isDue = false;
  const asked = Object.fromEntries(new FormData(form));
  for (const { name, area, breaks } of bodies)
    asked[name] = breaks.value === "CRLF" ? area.value.replaceAll("\n", "\r\n") : area.value;
  const answer = await call<Comparison>("compare", JSON.stringify(asked)).catch((error: Error) => error);
  if (turn !== latest) return;
  const failed = answer instanceof Error;
  isDue = failed && !wasRejected(answer, "invalid_request", "body_too_large");
  one("#comparison").replaceChildren(...(failed ? [element("p", "fault", answer.message)] : partsOf(answer)));
}

function partsOf({ equal, route, reasons, differences, a, b }: Comparison): HTMLElement[] {
  const verdict = equal ? "Equal keys" : a.key && b.key ? "Different keys" : "No key";
  const notes = bodies
    .filter(({ area }) => area.value.includes("\n"))
    .map(({ name, breaks }) => `${name.toUpperCase()}'s line breaks are taken as ${breaks.value}.`);
  if (route) notes.push(`By the route ${route}.`);
  const summary = element(
    "p",
    "",
    element("strong", `badge ${equal ? "good" : "fault"}`, verdict),
    ` ${reasons.join(" ")} `,
    element("span", "faint", notes.join(" ")),
  );
  const keyed = element("div", "pair", ...[a, b].map(bodyOf));
  return [keyed, summary, ...(differences.length > 0 ? [tableOf(differences)] : [])];
}

function bodyOf({ key, canonical }: KeyedBody): HTMLElement {
  return element("div", "", element("code", "", canonical), element("code", "faint", key));
}
