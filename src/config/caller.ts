import { z } from "zod";
import { headerName, listOf, oneOf, text } from "./values.ts";

const JWKS_ERROR = "use the URL of the issuer's keys, such as https://id.example.com/.well-known/jwks.json";

const jwt = z.strictObject({
  jwks: z.url({ protocol: /^https?$/, error: JWKS_ERROR }).describe("Where the issuer's keys are."),
  issuer: text.optional().describe("The iss that a token must have."),
  audience: text.optional().describe("The aud that a token must have."),
  claim: text.default("sub").describe("The claim that names the caller."),
  tenantClaim: text.optional().describe("The claim that names the tenant."),
});

export type JwtRule = z.output<typeof jwt>;

export const caller = z.union(
  [
    oneOf("shared"),
    z
      .strictObject({
        headers: listOf(headerName, "[X-User-Id]").default([]),
        cookies: listOf(text, "[session]").default([]),
        jwt: jwt.optional(),
      })
      .refine(
        ({ headers, cookies, jwt }) => jwt || headers.length + cookies.length > 0,
        "name a header or a cookie",
      ),
  ],
  { error: "use shared, or { headers: [X-User-Id], cookies: [session] }" },
);
