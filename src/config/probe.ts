import { z } from "zod";
import { POINTER_SYNTAX } from "../key/pointer.ts";
import { delay, flag, headerName, pointer, statusOrPointer, text } from "./values.ts";

/** A probe's path or argument, split so that literal text is at the even indexes and placeholders at the odd ones. */
export type Template = readonly string[];

const PLACEHOLDER_ERROR =
  "use only the placeholders {request_id}, {content_key}, {sent_at}, {params.NAME} and {body/POINTER}";

const template = text.transform((input, context): Template => {
  const parts = templateOf(input);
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

const HEADERS_ERROR = "use headers and their variables, such as { Authorization: { env: PROBE_TOKEN } }";
const headers = z.record(
  headerName,
  z.union([z.strictObject({ env: text }), text], { error: HEADERS_ERROR }),
  {
    error: HEADERS_ERROR,
  },
);

export const probe = z
  .strictObject(
    {
      get: template.optional().describe("The path to GET, such as /orders?request_id={request_id}."),
      tool: text
        .optional()
        .describe("Under protocol: mcp, a tool that reads, to be called in the place of get."),
      arguments: z
        .record(z.string(), z.unknown())
        .optional()
        .describe("The tool's arguments. Texts may have placeholders."),
      idFrom: pointer.default("/id").describe("Where the id is in the answer, if the write was applied."),
      absent: statusOrPointer
        .optional()
        .describe("A status, or a pointer to an empty list, that says that it was not."),
      after: delay
        .optional()
        .describe("How long a write must be unknown before its absence counts. Default: timeout."),
      headers: headers
        .optional()
        .describe("Its own credentials, with which the gateway probes without a retry."),
      seesAll: flag.optional().describe("They can read every caller's records, so what they miss is absent."),
    },
    { error: 'use { get: "/orders?request_id={request_id}", idFrom: /items/0/id, absent: /items }' },
  )
  .superRefine(({ get, tool, arguments: args, headers, seesAll }, context) => {
    const fail = (path: string[], message: string): void =>
      context.addIssue({ code: "custom", path, message });
    if ((get === undefined) === (tool === undefined))
      fail([], "give either get, a path, or tool, a tool's name");
    if (seesAll && !headers) fail(["seesAll"], "give the credentials that it speaks of in headers");
    if (headers && tool)
      fail(["headers"], "use get: without a retry, the gateway has no session in which to call a tool");
    for (const name of placeholdersIn((headers && get) ?? []).filter((each) => each.startsWith("body")))
      fail(
        ["get"],
        `{${name}} cannot work with headers, because bodies are not stored. Use {request_id}, {content_key}, {sent_at} or {params.NAME}`,
      );
    if (args && tool === undefined) fail(["arguments"], "name the tool that takes them");
    if (!placeholdersInValue(args).every(isPlaceholder)) fail(["arguments"], PLACEHOLDER_ERROR);
    if (/\{"(request_id|content_key|sent_at|body\/[^"]*)":null\}/.test(JSON.stringify(args ?? {})))
      fail(["arguments"], 'put a placeholder in quotes, as in "{body/order}"');
  });

export type Probe = z.output<typeof probe>;

export function templateOf(input: string): Template {
  return input.split(/\{([^{}]*)\}/);
}

export function placeholdersOf(probe: Probe | undefined): string[] {
  return probe?.get ? placeholdersIn(probe.get) : placeholdersInValue(probe?.arguments);
}

function placeholdersInValue(value: unknown): string[] {
  if (typeof value === "string") return placeholdersIn(templateOf(value));
  return typeof value === "object" ? Object.values(value ?? {}).flatMap(placeholdersInValue) : [];
}

function placeholdersIn(parts: Template): string[] {
  return parts.filter((_, at) => at % 2 === 1);
}

function isPlaceholder(name: string): boolean {
  if (name.startsWith("body")) return POINTER_SYNTAX.test(name.slice("body".length));
  return /^(request_id|content_key|sent_at|params\..+)$/.test(name);
}
