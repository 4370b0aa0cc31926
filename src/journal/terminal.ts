import { styleText } from "node:util";
import type { JournalEntry } from "./line.ts";

type Colour = "green" | "cyan" | "yellow" | "red" | "magenta" | "dim";

/** Escapes control characters. Callers choose much of what is printed, and must not be able to control the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

export function terminalLine(entry: JournalEntry, coloured: boolean): string {
  const paint = (colour: Colour, text: string): string =>
    coloured ? styleText(colour, text, { validateStream: false }) : text;
  const details = [
    entry.mode && `(${entry.mode})`,
    entry.rule && `(${entry.rule})`,
    entry.outcome !== "applied" && entry.outcome,
    entry.id && `id=${entry.id}`,
    entry.first_id && `first_id=${entry.first_id}`,
    entry.operator && `operator=${entry.operator}`,
    entry.attempt > 1 && `attempt=${entry.attempt}`,
  ];
  const trail = [`${Math.round(entry.ms)}ms`, `caller=${entry.caller}`, entry.request_id, entry.arguments];
  return [
    paint("dim", entry.time.slice(11, 23)),
    entry.status ?? "---",
    paint(colourOf(entry), entry.verdict.padEnd(21)),
    printable([entry.operation, entry.resource, ...details].filter(Boolean).join(" ")),
    paint("dim", printable(trail.filter(Boolean).join(" "))),
  ].join(" ");
}

function colourOf({ verdict, outcome, status, rule }: JournalEntry): Colour {
  if (verdict === "resolved" || verdict === "forgotten") return "magenta";
  if (outcome === "unknown" || (status ?? 0) >= 500) return "red";
  if (verdict === "replayed") return "cyan";
  if (rule && outcome === null) return "dim";
  return verdict === "forwarded" && outcome === "applied" ? "green" : "yellow";
}
