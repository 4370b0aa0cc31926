import { validateHeaderName } from "node:http";
import { z } from "zod";
import { POINTER_SYNTAX } from "../key/pointer.ts";

// This file has the schemas for the kinds of value in the settings. Each error message shows an example of a valid
// value.

const TIME_UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SIZE_UNITS = { B: 1, kB: 1e3, MB: 1e6, GB: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

/**
 * Makes a schema for a number with a unit, such as `5m` or `10 MiB`, in any letter case. A number without a unit is
 * multiplied by `bare`. If `bare` is undefined, every number except 0 needs a unit.
 */
function quantity(units: Record<string, number>, bare: number | undefined, error: string) {
  const factors = new Map(Object.entries(units).map(([unit, factor]) => [unit.toLowerCase(), factor]));
  return z.union([z.string(), z.number()], { error }).transform((input, context): number => {
    const [, amount, unit] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/.exec(String(input).trim().toLowerCase()) ?? [];
    const factor = unit === "" ? (Number(amount) === 0 ? 1 : bare) : factors.get(unit);
    const value = Math.round(Number(amount) * (factor ?? Number.NaN));
    if (!Number.isSafeInteger(value)) context.issues.push({ code: "custom", message: error, input });
    return value;
  });
}

export const duration = quantity(
  TIME_UNITS,
  undefined,
  "use a duration with its unit: 500ms, 10s, 5m, 24h, 30d, or 0",
);
export const size = quantity(SIZE_UNITS, 1, "use a size such as 512KiB, 10MiB or 2GiB");

/**
 * The upper limit for a setting that starts a timer. Node's timers overflow at about 24 days, and then fire at once.
 */
export const MAX_DELAY = TIME_UNITS.d;
export const delay = duration.refine((ms) => ms <= MAX_DELAY, "use at most 24h");
export const positiveDelay = delay.refine((ms) => ms > 0, "use more than 0");

export function formatDuration(ms: number): string {
  const [unit, factor] = Object.entries(TIME_UNITS).findLast(([, each]) => ms % each === 0) ?? ["ms", 1];
  return ms === 0 ? "0" : `${ms / factor}${unit}`;
}

export function oneOf<const T extends readonly [string, ...string[]]>(...choices: T) {
  const tidy = (input: T[number]): unknown =>
    typeof input === "string" ? input.trim().toLowerCase() : input;
  return z.preprocess(tidy, z.enum(choices, { error: `use ${choices.join(" or ")}` }));
}

const FLAG_ERROR = "use true or false";
export const flag = z.union([z.boolean(), z.stringbool()], { error: FLAG_ERROR });

const COUNT_ERROR = "use a whole number";
export const count = z.union([z.int().min(0), z.string().regex(/^\d+$/, COUNT_ERROR).transform(Number)], {
  error: COUNT_ERROR,
});

export const text = z.string({ error: "use a text" }).trim().min(1, "use a text that is not empty");

const POINTER_ERROR = "use a JSON pointer, which starts with a slash: /user/name";
export const pointer = z.string({ error: POINTER_ERROR }).regex(POINTER_SYNTAX, POINTER_ERROR);

const STATUS_ERROR = "use a status such as 503, or a JSON pointer such as /error";
const status = z
  .union([
    z.int(),
    z
      .string()
      .regex(/^\d{3}$/)
      .transform(Number),
  ])
  .pipe(z.number().min(200, STATUS_ERROR).max(599, STATUS_ERROR));
export const statusOrPointer = z.union([status, pointer], { error: STATUS_ERROR });

export const headerName = text.toLowerCase().refine(isHeaderName, "use a header name such as X-Tenant-Id");

export function listOf<T extends z.ZodType>(item: T, example: string) {
  return z.array(item, { error: `use a list, such as ${example}` });
}

function isHeaderName(name: string): boolean {
  try {
    validateHeaderName(name);
    return true;
  } catch {
    return false;
  }
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

const ADDRESS_ERROR = "use HOST:PORT, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::1]:8080";
export const address = z
  .union([z.string(), z.number()], { error: ADDRESS_ERROR })
  .transform((input, context): Address => {
    const [, ipv6, name, port] =
      /^(?:\[([\da-f:.]+)\]:|([\w.-]*):)?(\d{1,5})$/i.exec(String(input).trim()) ?? [];
    if (!(Number(port) <= 65_535)) context.issues.push({ code: "custom", message: ADDRESS_ERROR, input });
    return { host: ipv6 ?? (name || "127.0.0.1"), port: Number(port) };
  });

const URL_ERROR = "use the API's http or https URL, such as http://127.0.0.1:3000";
export const apiUrl = z
  .url({ protocol: /^https?$/, error: URL_ERROR })
  .transform((input): URL => new URL(input))
  .refine((url) => url.username + url.password === "", "leave out the credentials: callers send their own")
  .refine(
    (url) => url.search + url.hash === "",
    "leave out the query and fragment: only a base path is used",
  );

const ORIGIN_ERROR = 'use an origin such as https://app.example.com, or "*"';
export const origin = z.union(
  [
    z.literal("*"),
    z.url({ protocol: /^https?$/, error: ORIGIN_ERROR }).transform((input): string => new URL(input).origin),
  ],
  { error: ORIGIN_ERROR },
);

/** Returns the upstream's path without a trailing slash. It is put before the path of every request. */
export function basePathOf(upstream: URL): string {
  return upstream.pathname.replace(/\/+$/, "");
}

/** Returns a text that is equal for all spellings of one upstream URL. */
export function upstreamIdOf(upstream: URL): string {
  return upstream.origin + basePathOf(upstream);
}

/** Percent-decodes a part of a store's URL. The error does not quote the part, which may be a password. */
export function decodeUrlPart(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new Error("write a % as %25");
  }
}
