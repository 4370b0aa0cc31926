import { DEFAULT_OPTIONS, DEFAULT_WINDOW } from "../../config/route-options.ts";
import { formatDuration } from "../../config/values.ts";
import type { DraftLine } from "../routes/draft.ts";
import type { Symptom, Tally } from "./tally.ts";
import { lapse, moment } from "./words.ts";

// A journal cannot show what an API committed, or what a caller meant. So the report suggests a setting outright only
// if it is always safe, such as a longer `timeout` for a slow API.

const MINUTE_MS = 60_000;

/** Returns the suggested options for one route. */
export function adviceFor({ counts, symptoms, slowestMs }: Tally): DraftLine[] {
  const lines: DraftLine[] = [];
  // If the route showed `symptom`, this suggests a setting in commented-out form, with a question for the reader.
  const ask = (symptom: Symptom, option: string, value: DraftLine["value"], question: string): void => {
    const example = symptoms.get(symptom);
    if (example)
      lines.push({
        option,
        value,
        reason: `${question} Seen at ${moment(example.endedAt)}`,
        tentative: true,
      });
  };

  if (slowestMs > DEFAULT_OPTIONS.timeout) {
    const timeout = Math.min(Math.ceil((slowestMs * 1.5) / MINUTE_MS), 24 * 60) * MINUTE_MS;
    lines.push({
      option: "timeout",
      value: formatDuration(timeout),
      reason: `the API took up to ${lapse(slowestMs)}`,
    });
  }
  // The `transparent` preset lets an equal request through once the first answer has been delivered. Behind another
  // proxy, an answer can look delivered and still get lost, so a retry would run twice. Request ids are suggested
  // instead.
  if (counts.proxied > 0)
    ask(
      "equalWrites",
      "requireRequestId",
      true,
      "Can callers send request ids? The defaults stop equal writes without one.",
    );
  else
    ask(
      "equalWrites",
      "preset",
      "transparent",
      "Do callers mean to send equal writes? The defaults stop them.",
    );
  ask(
    "putMadeRecord",
    "window",
    formatDuration(DEFAULT_WINDOW),
    "Is an equal request here always a retry? The defaults send it, and the API made a second record.",
  );
  ask(
    "otherCaller",
    "caller",
    { headers: ["x-customer-id"] },
    "Do credentials change between attempts, and what stays the same? The defaults refuse such a retry.",
  );
  ask("severalCallers", "others", "allow", "May several callers send one body? The defaults refuse that.");
  ask("malformedJson", "invalidJson", "forward", "Must malformed JSON pass? The defaults refuse it.");
  ask(
    "reusedId",
    "onMismatch",
    "replay",
    "Is a known id with other content a reworded retry? The defaults refuse it.",
  );
  ask(
    "newId",
    "newRequestId",
    "duplicate",
    "Do callers make a new id for each attempt? The defaults send each.",
  );
  const [timestamp] = symptoms.get("timestamp")?.evidence?.timelessKey?.split(":") ?? [];
  ask(
    "timestamp",
    "ignore",
    [`/${timestamp}`],
    "Does each retry set this anew? The defaults see other content.",
  );
  ask("noId", "idFrom", "/path/to/id", "Where is the id in an answer? None was found.");
  ask(
    "unknown",
    "probe",
    { get: "/lookup?request_id={request_id}" },
    "Can the API look a write up, or write receipts? An outcome was unknown.",
  );
  return lines;
}
