import { z } from "zod";
import { POINTER_SYNTAX } from "../key/pointer.ts";
import { keySource } from "./key-set.ts";
import { headerName, listOf, oneOf, text } from "./values.ts";

const claim = text.refine(
  (name) => !name.startsWith("/") || POINTER_SYNTAX.test(name),
  "use a claim's name, such as sub, or a JSON pointer, such as /org/id",
);

const jwt = z.strictObject(
  {
    jwks: keySource.describe("The issuer's public keys: a URL, a file, or the key set itself."),
    issuer: text.optional().describe("The iss that a token must have."),
    audience: text.optional().describe("The aud that a token must have."),
    claim: claim.default("sub").describe("The claim that names the caller, or a JSON pointer to it."),
    tenantClaim: claim.optional().describe("The claim that names the tenant, or a JSON pointer to it."),
  },
  "use { jwks: https://id.example.com/.well-known/jwks.json }",
);

export type JwtRule = z.output<typeof jwt>;

const named = z
  .strictObject({
    headers: listOf(headerName, "[X-User-Id]").default([]),
    cookies: listOf(text, "[session]").default([]),
    jwt: jwt.optional(),
  })
  .refine(
    ({ headers, cookies, jwt }) => jwt || headers.length + cookies.length > 0,
    "name a header or a cookie, or set jwt",
  );

export const caller = z
  .union(
    [oneOf("shared"), named],
    "use shared, or { headers: [X-User-Id], cookies: [session], jwt: { jwks } }",
  )
  .superRefine(showInnerFaults, { when: () => true });

/**
 * When `caller` is invalid, Zod says only that it matches no branch of the union. If the user gave an object, this
 * replaces that error with the specific ones from the object branch, such as a bad value in `jwt.jwks`.
 */
function showInnerFaults(_value: unknown, { issues }: z.RefinementCtx): void {
  const [issue] = issues;
  const inner = issue?.code === "invalid_union" ? issue.errors[1] : [];
  if (inner.some(({ path }) => path.length > 0)) issues.splice(0, 1, ...(inner as typeof issues));
}
