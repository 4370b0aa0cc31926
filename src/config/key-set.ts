import { readFileSync } from "node:fs";
import { z } from "zod";

/** The members that hold a private key or a shared secret (RFC 7518, section 6). */
const SECRET_MEMBERS = ["d", "k", "priv"];
const SET_ERROR = 'use a key set: { "keys": [{ "kty": … }] }';
const SOURCE_ERROR =
  "use the URL of the issuer's keys, such as https://id.example.com/.well-known/jwks.json, a file, or { keys: […] }";

/** A JSON Web Key Set, as in RFC 7517, section 5. */
const keySet = z.looseObject(
  {
    keys: z
      .array(z.looseObject({ kty: z.string(SET_ERROR) }, SET_ERROR), SET_ERROR)
      .min(1, "use a key set with at least one key")
      .refine(
        (keys) => keys.every((key) => SECRET_MEMBERS.every((name) => key[name] === undefined)),
        "use public keys only",
      ),
  },
  SET_ERROR,
);

export type KeySet = z.output<typeof keySet>;

/** The schema of `jwks`, which is a URL, a file's name or the key set itself. */
export const keySource = z.union(
  [
    z
      .string()
      .trim()
      .superRefine((source, context) => {
        const message = isUrl(source) ? faultInUrl(source) : faultInFile(source);
        if (message) context.addIssue({ code: "custom", message });
      }),
    keySet,
  ],
  SOURCE_ERROR,
);

export function isUrl(source: string): boolean {
  return /^\w+:\/\//.test(source);
}

/** Parses a key set. Its errors quote nothing from the text, which may be a private key. */
export function parseKeySet(bytes: Uint8Array): KeySet {
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    throw new Error(`it is not JSON: ${SET_ERROR}`);
  }
  const { data, error } = keySet.safeParse(value);
  if (error) throw new Error(error.issues[0].message);
  return data;
}

function faultInUrl(source: string): string | undefined {
  if (!/^https?:/i.test(source) || !URL.canParse(source)) return SOURCE_ERROR;
  const { username, password } = new URL(source);
  return username + password === "" ? undefined : "leave out the credentials: the keys are public";
}

function faultInFile(file: string): string | undefined {
  try {
    parseKeySet(readFileSync(file));
    return undefined;
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    return code ? `cannot read the file (${code}): ${SOURCE_ERROR}` : message;
  }
}
