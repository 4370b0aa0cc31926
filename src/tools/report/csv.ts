import { printable } from "../../journal/terminal.ts";
import { idText, inPairs, itemsOf } from "./lists.ts";
import type { Report } from "./report.ts";

const HEADINGS = ["route", "path", "keep", "extra", "first_at", "retry_at", "evidence"];
const FORMULA = /^\s*[=+\-@＝＋－＠]/;
/** A spreadsheet would round these, or drop their zeros, and so name another record. */
const CHANGED_AS_NUMBER = /^(\d{12,}|0\d+|\d+(\.\d*)?e[+-]?\d+|\d*\.\d+)$/i;

/** The second records that evident retries made, as RFC 4180 has it. */
export function asCsv({ rows }: Report): string {
  const lines = inPairs(itemsOf(rows, "cleanup")).map(({ route, path, ids, firstAt, secondAt, evidence }) => {
    const times = [firstAt, secondAt].map((time) => new Date(time as number).toJSON());
    return [route, path, ...ids.map(idText), ...times, evidence].map(cell);
  });
  return [HEADINGS, ...lines].map((cells) => `${cells.join(",")}\r\n`).join("");
}

/** Every cell is quoted, because some spreadsheets also split at semicolons. */
function cell(value: string): string {
  const text = printable(value);
  const mark = FORMULA.test(text) || CHANGED_AS_NUMBER.test(text) ? "'" : "";
  return `"${mark}${text.replaceAll('"', '""')}"`;
}
