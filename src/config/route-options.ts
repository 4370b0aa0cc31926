import { z } from "zod";
import { breaker, DEFAULT_BREAKER } from "./breaker.ts";
import { caller } from "./caller.ts";
import { probe } from "./probe.ts";
import { routePattern } from "./route-pattern.ts";
import {
  delay,
  duration,
  flag,
  headerName,
  listOf,
  oneOf,
  pointer,
  positiveDelay,
  size,
  statusOrPointer,
  text,
} from "./values.ts";

export const preset = oneOf("strict", "transparent").describe(
  "strict stops any equal write within window. transparent stops only evident retries. Default: strict. Under protocol: mcp the default is transparent, and also refuses the same write twice in a row.",
);

const sign = z.union(
  [
    statusOrPointer,
    z.strictObject({ at: pointer, is: z.union([z.string(), z.number(), z.boolean(), z.null()]) }),
  ],
  { error: "use a status such as 503, a JSON pointer such as /error, or { at: /ok, is: false }" },
);

/**
 * The options that can be set for a single MCP tool as well as for a route. All are optional, because they are merged:
 * a tool's options override its route's, which override `defaults`, which override `DEFAULT_OPTIONS`.
 */
const toolOptions = z
  .strictObject({
    preset,
    mode: oneOf("enforce", "observe", "off").describe("observe only logs the verdict; off streams through."),
    window: duration.describe("How long an applied write matches by content. 0: only request ids match."),
    answeredWindow: duration.describe("The same, once its answer has reached the caller. Default: window."),
    unknownWindow: duration.describe("How long a write with an unknown outcome matches by content."),
    retention: duration.describe("How long an applied write answers to its request id."),
    unknownRetention: duration.describe(
      "How long a write with an unknown outcome answers to its request id.",
    ),
    caller: caller.describe(
      "The headers and cookies, or the JWT, that identify a caller. shared makes all callers one.",
    ),
    tenantHeaders: listOf(headerName, "[X-Tenant-Id]").describe("Headers that change what a write means."),
    others: oneOf("collide", "allow").describe("Whether two callers may send the same content."),
    newRequestId: oneOf("new-write", "duplicate").describe("What a new request id with known content means."),
    onDuplicate: oneOf("conflict", "replay").describe("The answer to a caller's own duplicate by content."),
    onMismatch: oneOf("reject", "replay", "new-write").describe(
      "What a known request id with other content means.",
    ),
    modelMayRepeat: flag.describe(
      "Under protocol: mcp, a refusal has a ticket with which the model can repeat its call.",
    ),
    onCancel: oneOf("finish", "stop").describe(
      "Under protocol: mcp, stop lets a cancellation reach the server.",
    ),
    onUnknown: oneOf("hold", "resend").describe("Whether a retry of an unknown write is sent again."),
    probe: probe.describe("How to ask the API whether an unknown write landed."),
    requireRequestId: flag.describe("Refuse a write that brings no request id."),
    requestIdFrom: z
      .union([pointer, z.strictObject({ header: headerName })], {
        error: "use a JSON pointer such as /id, or { header: Webhook-Id }",
      })
      .describe("Where the request id is: a JSON pointer into the body, or a header."),
    ignore: listOf(pointer, "[/note]").describe(
      "JSON pointers to leave out of the key. * is any name or index.",
    ),
    only: listOf(pointer, "[/order]").describe("JSON pointers to the only values that enter the key."),
    nulls: oneOf("omit", "keep").describe("Whether a null member counts. Default: omit, but keep for PATCH."),
    unicode: oneOf("nfc", "keep").describe("Whether text is put in NFC."),
    numbers: oneOf("jcs", "exact").describe("exact keeps the digits of every number."),
    invalidJson: oneOf("reject", "forward").describe("forward keys malformed JSON as bytes."),
    forms: oneOf("bytes", "fields").describe("fields keys a form by its fields, in any order."),
    ignoreQuery: listOf(text, "[_]").describe("Query parameters that are no part of a write."),
    keyHeaders: listOf(headerName, "[If-Match]").describe(
      "Writes that differ in one of these do not match by content.",
    ),
    onOversize: oneOf("reject", "forward").describe("forward streams a body past the limit, unguarded."),
    idFrom: pointer.describe("Where the id is in the API's answer."),
    notApplied: listOf(sign, "[503, /error]").describe(
      "Statuses that the API sends only before doing any work, and pointers that mark a 2xx as a refusal.",
    ),
    mayBeApplied: listOf(sign, "[400]").describe(
      "Statuses and pointers that mark an answer which the API may send after doing part of the work.",
    ),
    annotate: oneOf("body", "headers").describe("headers leaves the body of an answer as it is."),
    timeout: positiveDelay.describe("How long the API may take to begin its answer."),
    wait: delay.describe("How long a request waits for a write in flight."),
    maxBody: size
      .refine((bytes) => bytes <= 2 ** 28, "use at most 256MiB")
      .describe("The largest request body. Default: 1GiB, of which up to 10MiB are parsed."),
    maxStoredResponse: size
      .refine((bytes) => bytes <= 2 ** 28, "use at most 256MiB")
      .describe("The largest answer that is kept for replays. 0 keeps only the id."),
  })
  .partial();

export const routeOptions = toolOptions.extend({
  protocol: oneOf("http", "mcp", "graphql")
    .optional()
    .describe("mcp guards tool calls, and graphql mutations. All other POSTs on such a route pass."),
  breaker: breaker.optional(),
  recognize: flag.optional().describe("false guards logins, git and reads by POST as writes."),
  undoneBy: listOf(routePattern, '["POST /agents/:agent/release"]')
    .optional()
    .describe("Routes by which a caller undoes its write to this one."),
  tools: z
    .record(z.string(), z.strictObject(toolOptions.shape, { error: "use options, such as { mode: off }" }), {
      error: "use tools' names and their options, such as { search: { mode: off } }",
    })
    .optional()
    .describe("Under protocol: mcp, options for single tools. The hints of a tool named here do not count."),
});

export type RouteOptions = z.output<typeof routeOptions>;

/** The defaults that depend on neither the method nor the protocol. */
export const DEFAULT_OPTIONS = {
  mode: "enforce",
  protocol: "http",
  retention: duration.parse("24h"),
  unknownRetention: duration.parse("30d"),
  tenantHeaders: [
    "stripe-account",
    "stripe-context",
    "openai-organization",
    "openai-project",
    "x-tenant-id",
    "x-amz-target",
    "x-http-method-override",
    "content-range",
  ],
  keyHeaders: [
    "if-match",
    "upload-offset",
    "upload-length",
    "upload-metadata",
    "x-amz-copy-source",
    "x-shopify-topic",
    "x-github-event",
    "x-gitlab-event",
    "next-action",
    "soapaction",
  ],
  forms: "fields",
  ignoreQuery: [],
  onOversize: "reject",
  breaker: DEFAULT_BREAKER,
  recognize: true,
  others: "collide",
  newRequestId: "new-write",
  onMismatch: "reject",
  modelMayRepeat: false,
  onCancel: "finish",
  onUnknown: "hold",
  requireRequestId: false,
  notApplied: [],
  mayBeApplied: [],
  annotate: "body",
  timeout: duration.parse("60s"),
  wait: duration.parse("10s"),
  maxStoredResponse: size.parse("1MiB"),
} satisfies RouteOptions;

/** The options by which each preset differs from `DEFAULT_OPTIONS`. Options that the user sets override them. */
export const PRESETS = {
  strict: {},
  transparent: {
    answeredWindow: 0,
    onDuplicate: "replay",
    others: "allow",
    annotate: "headers",
    invalidJson: "forward",
    modelMayRepeat: true,
  },
} satisfies Record<z.output<typeof preset>, RouteOptions>;

/**
 * The default `maxBody`, which is the largest body that is parsed. A larger HTTP or GraphQL body can still be matched
 * by its raw bytes. An MCP tool call cannot, because its JSON-RPC id changes with each retry, so MCP's limit is higher.
 */
export const DEFAULT_MAX_BODY = { http: 10 * 2 ** 20, graphql: 10 * 2 ** 20, mcp: 64 * 2 ** 20 };
export const DEFAULT_WINDOW = duration.parse("5m");
export const DEFAULT_UNKNOWN_WINDOW = duration.parse("1h");
