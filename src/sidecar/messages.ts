import { z } from "zod";

// The messages of spec/sidecar.md.

/** The protocol's version. Raise it for any change that an existing client would misread. */
export const PROTOCOL = 1;
export const MAX_LINE_BYTES = 16 * 2 ** 20;
export const MAX_OPEN_CALLS = 10_000;

const id = z.int();
/** A value travels as JSON text inside a string, so that no parser on the way rounds its numbers. */
const json = z.string().refine(isJson, "give JSON text");

export const openMessage = z.object({
  type: z.literal("open"),
  protocol: z.int(),
  config: z.string().optional(),
  journal: z.string().optional(),
  settings: z.record(z.string(), z.unknown()).default({}),
});

const onceMessage = z.strictObject({
  type: z.literal("once"),
  id,
  operation: z.string().min(1),
  input: z.string().optional(),
  bytes: z.base64().optional(),
  requestId: z.string().optional(),
  caller: z.string().optional(),
  check: z.boolean().optional(),
  after: z.union([z.string(), z.number()]).optional(),
});

export const callMessage = z.discriminatedUnion("type", [
  onceMessage,
  z.strictObject({ type: z.literal("returned"), id, value: json.optional() }),
  z.strictObject({ type: z.literal("threw"), id, notApplied: z.boolean().optional() }),
  z.strictObject({ type: z.literal("checked"), id, value: json.optional() }),
]);

export type OpenMessage = z.infer<typeof openMessage>;
export type OnceMessage = z.infer<typeof onceMessage>;
export type CallMessage = z.infer<typeof callMessage>;

/** Sends one message to the client. */
export type Send = (message: { readonly type: string; readonly [name: string]: unknown }) => void;

/** Returns the message in a line, or a sentence that says what is wrong with it. The sentence never quotes the line. */
export function read<Message>(schema: z.ZodType<Message>, line: Buffer): Message | string {
  const value = parsed(line.toString());
  if (value === undefined) return "the line is not JSON";
  const { data, error } = schema.safeParse(value);
  return error ? `${error.issues[0].path.join(".") || "message"}: ${error.issues[0].message}` : data;
}

function isJson(text: string): boolean {
  return parsed(text) !== undefined;
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
