import { hash } from "node:crypto";
import { Busboy } from "@fastify/busboy";
import { textOf } from "../../flow/payload.ts";

export const URL_ENCODED = "application/x-www-form-urlencoded";
export const MULTIPART = "multipart/form-data";

/** An uploaded file, which is represented by its name, its type and a hash of its content. */
interface FilePart {
  readonly filename: string;
  readonly type: string;
  readonly sha256: string;
}

type FormPart = readonly [name: string, value: string | FilePart];

export interface Form {
  /** The form as a JSON object with one member for each field name. The values of a repeated name form an array. */
  readonly json: string;
  /**
   * True if `json` has lost nothing that distinguishes this form from other forms. If false, two different forms could
   * have the same JSON, so the form must be matched by its bytes.
   */
  readonly lossless: boolean;
}

/** A form with more fields than this is not parsed. Its content key is made from its raw bytes. */
const MAX_FIELDS = 10_000;
/** What a decoder puts in the place of bytes that are not UTF-8. */
const UNDECODABLE = "\ufffd";

/** Returns the fields of a URL-encoded or multipart form, or undefined if the form is malformed or has too many. */
export async function formIn(body: Uint8Array, type: string, contentType: string): Promise<Form | undefined> {
  const parts = type === URL_ENCODED ? urlEncodedParts(body) : await multipartParts(body, contentType);
  if (parts === undefined || parts.length > MAX_FIELDS) return undefined;
  const byName = new Map<string, FormPart[1][]>();
  for (const [name, value] of parts) if (!byName.get(name)?.push(value)) byName.set(name, [value]);
  const json = JSON.stringify(
    Object.fromEntries([...byName].map(([name, all]) => [name, all.length > 1 ? all : all[0]])),
  );
  // In a form such as `items[][sku]=1&items[][size]=M`, only the order of the fields says which size goes with which
  // sku. `json` groups the values by field name and loses that order, so it does not count as lossless.
  const ordered = parts.some(([name]) => name.includes("[]["));
  return { json, lossless: !ordered && !json.includes(UNDECODABLE) };
}

function urlEncodedParts(body: Uint8Array): FormPart[] | undefined {
  const text = textOf(body);
  // The added `&` keeps URLSearchParams from dropping a leading question mark, which in a body is part of a name.
  return text.split("&", MAX_FIELDS + 1).length > MAX_FIELDS
    ? undefined
    : [...new URLSearchParams(`&${text}`)];
}

function multipartParts(body: Uint8Array, contentType: string): Promise<FormPart[] | undefined> {
  return new Promise<FormPart[]>((resolve, reject) => {
    const parts: FormPart[] = [];
    // Busboy is told to treat every part as a file, so that it hands over raw bytes and neither truncates nor decodes
    // them.
    const options = { isPartAFile: () => true, preservePath: true, limits: { parts: MAX_FIELDS } };
    new Busboy({ headers: { "content-type": contentType }, ...options })
      .on("file", (name = "", stream, filename: string | undefined, _encoding, type) => {
        const at = parts.push([name, ""]) - 1;
        const chunks: Buffer[] = [];
        stream
          .on("data", (chunk: Buffer) => chunks.push(chunk))
          .on("error", reject)
          .on("end", () => {
            const bytes = Buffer.concat(chunks);
            parts[at] = [
              name,
              filename === undefined ? bytes.toString() : { filename, type, sha256: hash("sha256", bytes) },
            ];
          });
      })
      .on("partsLimit", reject)
      .on("error", reject)
      .on("finish", () => resolve(parts))
      .end(body);
  }).then(
    (parts) => (parts.length > 0 ? parts : undefined),
    () => undefined,
  );
}
