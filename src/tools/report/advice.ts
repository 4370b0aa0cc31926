import { DEFAULT_OPTIONS } from "../../config/route-options.ts";
import { formatDuration } from "../../config/values.ts";
import type { Line } from "../routes/draft.ts";
import type { LoggedLine } from "./entry.ts";
import type { Tally } from "./tally.ts";
import { counted, lapse } from "./words.ts";

// A journal cannot show what an API committed, or what a caller meant. So a line is active only if it is safe whatever
// they did. All others are questions for the reader, with their evidence.

const MINUTE_MS = 60_000;

export function adviceFor({ counts, slowestMs, timestamp }: Tally, protocol: LoggedLine["protocol"]): Line[] {
  const { acceptedRepeats, acceptedCollisions, acceptedMalformed, mismatches, newId, unknowns, proxied } =
    counts;
  const lines: Line[] = [];
  const ask = (
    count: number,
    evidence: string,
    question: string,
    option: string,
    value: Line["value"],
  ): void => {
    if (count > 0)
      lines.push({ option, value, reason: `${question} ${counted(count, evidence)}`, tentative: true });
  };

  if (slowestMs > DEFAULT_OPTIONS.timeout) {
    const timeout = Math.min(Math.ceil((slowestMs * 1.5) / MINUTE_MS), 24 * 60) * MINUTE_MS;
    lines.push({
      option: "timeout",
      value: formatDuration(timeout),
      reason: `the API took up to ${lapse(slowestMs)}`,
    });
  }
  // Behind a proxy, `transparent` would take the retry of every lost answer for a repeat.
  if (proxied > 0)
    ask(
      acceptedRepeats,
      "equal write",
      "Can callers send request ids? Without one, the defaults stop",
      "requireRequestId",
      true,
    );
  else
    ask(
      acceptedRepeats,
      "equal write",
      "Are these meant, with no answer lost on its way back? The defaults stop",
      "preset",
      "transparent",
    );
  ask(
    acceptedCollisions,
    "such write",
    "May several callers send one body? The defaults refuse",
    "others",
    "allow",
  );
  ask(
    acceptedMalformed,
    "such write",
    "Must malformed JSON pass? The defaults refuse",
    "invalidJson",
    "forward",
  );
  ask(
    mismatches,
    "such request",
    "Is a known id with other content a reworded retry? The defaults refuse",
    "onMismatch",
    "replay",
  );
  ask(
    newId,
    "such repeat",
    "Do callers make a new id for each attempt? The defaults send",
    "newRequestId",
    "duplicate",
  );
  if (timestamp !== undefined)
    ask(
      counts.timestamp,
      "such request",
      "Does each retry set this anew? The defaults see other content in",
      "ignore",
      [`/${timestamp}`],
    );
  if (!protocol)
    ask(
      counts.acceptedWithoutId,
      "duplicate",
      "Where is the id in an answer? None was found for",
      "idFrom",
      "/path/to/id",
    );
  ask(unknowns, "write", "Can the API look a write up, or write receipts? Somebody must check", "probe", {
    get: "/lookup?request_id={request_id}",
  });
  return lines;
}
