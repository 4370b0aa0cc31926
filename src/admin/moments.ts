import { z } from "zod";
import { duration } from "../config/values.ts";
import type { Ms } from "../engine/policy.ts";

// Parses times as operators type them.

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[t ]\s*(\d\d:\d\d(?::\d\d(?:\.\d+)?)?)\s*(z|utc|[+-]\d\d:?\d\d)?)?$/i;
const LONG_UNIT = /(?<=[\d\s])(sec(ond)?|min(ute)?|h(ou)?r|day)s?$/;

/** A time without a zone is taken as UTC, because the gateway prints every time in UTC. */
function exactTimeIn(text: string): Ms | undefined {
  const [, day, time = "00:00", zone = "z"] = ISO_TIME.exec(text.trim()) ?? [];
  // A day that does not exist is refused here, because Date.parse would read 30 February as a day in March.
  if (day === undefined || !new Date(day).toJSON()?.startsWith(day)) return undefined;
  const offset = /\d/.test(zone) ? `${zone.slice(0, 3)}:${zone.slice(-2)}` : "Z";
  const moment = Date.parse(`${day}T${time}${offset}`);
  return Number.isNaN(moment) ? undefined : moment;
}

function timeAgoIn(text: string): Ms | undefined {
  const span = text
    .trim()
    .toLowerCase()
    .replace(/^now$/, "0")
    .replace(/^-|\s+ago$/g, "")
    .replace(LONG_UNIT, (unit) => unit[0]);
  const { data } = duration.safeParse(span);
  return data === undefined ? undefined : Date.now() - data;
}

function timeBy(read: (text: string) => Ms | undefined, error: string) {
  return z.string(error).transform((input, context): Ms => {
    const moment = read(input);
    if (moment === undefined) context.issues.push({ code: "custom", message: error, input });
    return moment ?? z.NEVER;
  });
}

export const exactTime = timeBy(
  exactTimeIn,
  "use the time as it was shown, such as 2026-03-01T09:30:00.250Z",
);

export const exactOrPastTime = timeBy(
  (text) => exactTimeIn(text) ?? timeAgoIn(text),
  "use how long ago, such as 2h or 90m, or a time such as 2026-03-01T09:30Z",
);
