import { createReadStream, type Stats } from "node:fs";
import { stat, writeFile } from "node:fs/promises";
import { setFlagsFromString } from "node:v8";
import { printable } from "../journal/terminal.ts";
import { asCsv } from "../tools/report/csv.ts";
import type { JournalFile } from "../tools/report/journals.ts";
import { asJson } from "../tools/report/json.ts";
import { asPage } from "../tools/report/page.ts";
import { reportOn, scopeOf, unlistedIn } from "../tools/report/report.ts";
import { asText } from "../tools/report/text.ts";
import { counted, percent } from "../tools/report/words.ts";
import { parseFlags, UsageError } from "./flags.ts";
import { print, showStatus } from "./output.ts";

const HELP = `Usage: writegate report [--json | --csv | --html FILE] [JOURNAL...]

Lists the writes that reached the API more than once, with what became of each attempt, and suggests settings.
It reads journals, plain or gzipped, or standard input. Name those of all your gateways at once.
It learns most from a day of: writegate serve --observe > journal.jsonl

  --json        print the report as JSON
  --csv         print a line for each attempt of those writes
  --html FILE   write it as one page

See docs/report.md.
`;

const OPTIONS = {
  json: { type: "boolean" },
  csv: { type: "boolean" },
  html: { type: "string" },
  help: { type: "boolean", short: "h" },
} as const;

/**
 * The interval between progress updates. It is far longer for a log than for a terminal, because a terminal can redraw
 * one line while a log gains a line with each update.
 */
const PROGRESS_MS = { terminal: 100, log: 2000 };

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags("report", { args, options: OPTIONS, allowPositionals: true });
  if (values.help) {
    process.stdout.write(HELP);
    return 0;
  }
  const { json, csv, html } = values;
  const forms = (["json", "csv", "html"] as const).filter((form) => values[form] !== undefined);
  if (forms.length > 1) throw new UsageError(`use either --${forms[0]} or --${forms[1]}, not both`);
  // A user who forgets the output file and types `report --html JOURNAL` would overwrite the journal with the report.
  // So an existing file with content is overwritten only if its name ends in .html or .htm.
  if (html !== undefined && !/\.html?$/i.test(html) && (await stat(html).catch(() => undefined))?.size)
    throw new UsageError(
      `--html would overwrite ${html}. Name the page first, as in --html report.html JOURNAL`,
    );
  if (positionals.length === 0 && process.stdin.isTTY)
    throw new UsageError("name a journal, or pipe one in. See writegate report --help");

  // The report holds each request in memory for a while and then drops it. By default, V8 lets such garbage grow the
  // heap to four times the live data before collecting it. This flag lowers that to one and a half times.
  setFlagsFromString("--heap-growing-percent=50");
  const names = [...new Set(positionals.length > 0 ? positionals : ["-"])];
  const progress = new ReadingProgress();
  const journals = await Promise.all(names.map((name) => journalAt(name, progress)));
  const report = await reportOn(journals, progress.show).finally(() => showStatus(""));

  if (csv) {
    print(asCsv(report));
    const unlisted = unlistedIn(report);
    if (unlisted > 0)
      console.error(
        `warning: there was no room to list ${counted(unlisted, "more write")}. Report on a shorter time`,
      );
  } else if (html === undefined)
    print(json ? asJson(report) : asText(report, process.stdout.hasColors?.() ?? false));
  else {
    await writeFile(html, asPage(report)).catch((error: Error) => {
      throw new UsageError(`cannot write the page: ${error.message}`);
    });
    console.error(printable(`Wrote ${html}: ${scopeOf(report)}`));
  }
  for (const fault of report.faults) console.error(`writegate: ${printable(fault)}`);
  return report.faults.length > 0 ? 1 : 0;
}

async function journalAt(name: string, progress: ReadingProgress): Promise<JournalFile> {
  if (name === "-") return { name: "standard input", bytes: progress.follow(() => process.stdin) };
  const file = await stat(name).catch((error: Error) => {
    throw new UsageError(`cannot read the journal: ${error.message}`);
  });
  if (file.isDirectory())
    throw new UsageError(`${name} is a folder. Name the journals in it, as in ${name}/*`);
  return { name, bytes: progress.follow(() => createReadStream(name), file) };
}

class ReadingProgress {
  private size = 0;
  private read = 0;
  private shownAt = performance.now();

  async *follow(open: () => AsyncIterable<Buffer>, file?: Stats): AsyncGenerator<Buffer> {
    this.size += file?.isFile() ? file.size : Infinity;
    for await (const chunk of open()) {
      this.read += chunk.length;
      yield chunk;
    }
  }

  readonly show = (lines: number): void => {
    const { isTTY } = process.stderr;
    if (performance.now() - this.shownAt < PROGRESS_MS[isTTY ? "terminal" : "log"]) return;
    this.shownAt = performance.now();
    const done = this.size === Infinity ? "" : ` (${percent(this.read / this.size)})`;
    (isTTY ? showStatus : console.error)(`Read ${counted(lines, "line")}${done}`);
  };
}
