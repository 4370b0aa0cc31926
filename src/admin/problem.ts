import type { z } from "zod";

/** An error that the admin API sends to its client. The message says what happened and what to do. */
export class AdminProblem extends Error {
  readonly status: number;
  readonly reason: string;

  constructor(status: number, reason: string, detail: string) {
    super(detail);
    this.status = status;
    this.reason = reason;
  }
}

export function invalid(detail: string): AdminProblem {
  return new AdminProblem(400, "invalid_request", detail);
}

export function parsed<T extends z.ZodType>(schema: T, input: unknown): z.output<T> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  throw invalid([...path, message].join(": "));
}
