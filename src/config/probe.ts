import { z } from "zod";
import { POINTER_SYNTAX } from "../key/pointer.ts";
import { delay, pointer, statusOrPointer, text } from "./values.ts";

/** A probe's path, as text to copy and placeholders to fill in turn. It starts and ends with text. */
export type Template = readonly string[];

const PLACEHOLDER_ERROR =
  "use only the placeholders {request_id}, {content_key}, {params.NAME} and {body/POINTER}";

const template = text.transform((input, context): Template => {
  const parts = input.split(/\{([^{}]*)\}/);
  const fail = (message: string): number => context.issues.push({ code: "custom", message, input });
  const literal = parts.filter((_, at) => at % 2 === 0).join("");
  const placeholders = placeholdersIn(parts);
  if (!/^\/(?!\/)/.test(input) || /[^!-~]|[{}#]/.test(literal)) {
    fail("use a percent-encoded path on the API, such as /orders?request_id={request_id}");
  } else if (!placeholders.every(isPlaceholder)) {
    fail(PLACEHOLDER_ERROR);
  }
  return parts;
});

export const probe = z.strictObject(
  {
    get: template.describe("The path to GET, such as /orders?request_id={request_id}."),
    idFrom: pointer.default("/id").describe("Where the id is in the answer, if the write was applied."),
    absent: statusOrPointer
      .optional()
      .describe("A status, or a pointer to an empty list, that says that it was not."),
    after: delay
      .optional()
      .describe("How long a write must be unknown before its absence counts. Default: timeout."),
  },
  { error: 'use { get: "/orders?request_id={request_id}", idFrom: /items/0/id, absent: /items }' },
);

export function placeholdersIn(parts: Template): string[] {
  return parts.filter((_, at) => at % 2 === 1);
}

function isPlaceholder(name: string): boolean {
  if (name.startsWith("body")) return POINTER_SYNTAX.test(name.slice("body".length));
  return /^(request_id|content_key|params\..+)$/.test(name);
}
