import type { CoreCase, FullCase, JcsCase } from "./generators/index.ts";

export const LEVELS = ["jcs", "core", "full"] as const;

export type Level = (typeof LEVELS)[number];

export type Case = JcsCase | CoreCase | FullCase;

export type PortAnswer =
  { readonly key: string } | { readonly canonical: string } | { readonly error: unknown };

/**
 * An implementation of the content key that is being tested. It gets one list of cases at a time, and answers in order.
 */
export interface Port {
  ask(cases: readonly Case[]): Promise<PortAnswer[]>;
}

/**
 * Returns JSON with only ASCII characters, so that it reads the same in every locale and nothing in it can be mistaken
 * for a line end.
 */
export function asciiJson(value: unknown): string {
  return JSON.stringify(value).replace(/[^ -~]/g, (unit) => {
    return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

export function requestLine({ body, ...rest }: Case): string {
  return asciiJson({ ...rest, body: Buffer.from(body).toString("base64") });
}

/** Returns the name of the member in which a successful answer to this case has its result. */
export function resultName(input: Case): "key" | "canonical" {
  return "operation" in input ? "key" : "canonical";
}

/**
 * Parses one line of output from the implementation under test. Returns undefined if the line is not a well-formed
 * answer to this kind of case.
 */
export function parseAnswer(line: string, input: Case): PortAnswer | undefined {
  let fields: Record<string, unknown>;
  try {
    fields = Object(JSON.parse(line));
  } catch {
    return undefined;
  }
  const name = resultName(input);
  const { [name]: result, error } = fields;
  if (result === undefined) return error === undefined ? undefined : { error };
  if (typeof result !== "string" || error !== undefined) return undefined;
  return name === "key" ? { key: result } : { canonical: result };
}

export function agree(input: Case, expected: PortAnswer, actual: PortAnswer): boolean {
  // RFC 8785 defines no error codes, so any error is accepted where the case expects one.
  if (resultName(input) === "canonical" && "error" in expected) return "error" in actual;
  return JSON.stringify(expected) === JSON.stringify(actual);
}
