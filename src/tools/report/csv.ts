import { printable } from "../../journal/terminal.ts";
import { plainText } from "../../json/text.ts";
import { REASONS } from "./group.ts";
import type { JournalReport } from "./report.ts";

const HEADINGS =
  "group,list,route,path,request_id,minted,attempt,time,status,outcome,id,location,delivered,content,content_differs,why";
const FORMULA = /^\s*[=+\-@＝＋－＠]/;
/**
 * Matches numbers that a spreadsheet would alter, for example by rounding a long one or turning `007` into `7`. An
 * altered id would name the wrong record, so such a cell is marked as text.
 */
const CHANGED_AS_NUMBER = /^(\d{12,}|0\d+|\d+(\.\d*)?e[+-]?\d+|\d*\.\d+)$/i;

/**
 * Returns the report's findings as CSV (RFC 4180), with one line for each attempt of a write. A missing value is an
 * empty cell.
 */
export function asCsv({ groups }: JournalReport): string {
  // A `lookalike` finding is left out, because it holds two separate writes and not the attempts of one.
  const writes = groups.filter(({ list }) => list !== "lookalike");
  const lines = writes.flatMap(({ list, route, path, requestId, minted, attempts }, group) =>
    attempts.map(({ time, status, outcome, id, location, delivered, content, reason }, attempt) => {
      const when = time === undefined ? undefined : new Date(time).toJSON();
      const facts = [
        when,
        status,
        outcome,
        id && plainText(id),
        location,
        delivered,
        content,
        content > 1,
        reason && REASONS[reason].text,
      ];
      return [group + 1, list, route, path, requestId, minted, attempt + 1, ...facts].map(cell).join(",");
    }),
  );
  return [HEADINGS, ...lines].map((line) => `${line}\r\n`).join("");
}

/** Every cell is quoted, because some spreadsheets also split at semicolons. */
function cell(value: string | number | boolean | undefined): string {
  const text = printable(String(value ?? ""));
  const mark = FORMULA.test(text) || CHANGED_AS_NUMBER.test(text) ? "'" : "";
  return `"${mark}${text.replaceAll('"', '""')}"`;
}
