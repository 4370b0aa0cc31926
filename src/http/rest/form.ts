import { hash } from "node:crypto";
import { Busboy } from "@fastify/busboy";
import { textOf } from "../../flow/payload.ts";

export const URL_ENCODED = "application/x-www-form-urlencoded";
export const MULTIPART = "multipart/form-data";

/** What is known of a part that is no text. */
interface FilePart {
  readonly filename: string;
  readonly type: string;
  readonly sha256: string;
}

type Part = readonly [name: string, value: string | FilePart];

export interface Form {
  /** An object with a member for each name. A name that is repeated has a list. */
  readonly json: string;
  /** False if two different forms could give this same JSON. */
  readonly lossless: boolean;
}

/** Past this, a form is keyed as bytes. */
const MAX_FIELDS = 10_000;
/** What a decoder puts in the place of bytes that are not UTF-8. */
const UNDECODABLE = "\ufffd";

/** The fields of a URL-encoded or multipart form. Undefined if it is malformed, or has too many. */
export async function formIn(body: Uint8Array, type: string, contentType: string): Promise<Form | undefined> {
  const parts = type === URL_ENCODED ? urlEncodedParts(body) : await multipartParts(body, contentType);
  if (parts === undefined || parts.length > MAX_FIELDS) return undefined;
  const byName = new Map<string, Part[1][]>();
  for (const [name, value] of parts) if (!byName.get(name)?.push(value)) byName.set(name, [value]);
  const json = JSON.stringify(
    Object.fromEntries([...byName].map(([name, all]) => [name, all.length > 1 ? all : all[0]])),
  );
  // In `items[][sku]=1&items[][size]=M`, the order of different names says which belong together.
  const ordered = parts.some(([name]) => name.includes("[]["));
  return { json, lossless: !ordered && !json.includes(UNDECODABLE) };
}

function urlEncodedParts(body: Uint8Array): Part[] | undefined {
  const text = textOf(body);
  // The parser would drop a leading question mark, which here is part of a name.
  return text.split("&", MAX_FIELDS + 1).length > MAX_FIELDS
    ? undefined
    : [...new URLSearchParams(`&${text}`)];
}

function multipartParts(body: Uint8Array, contentType: string): Promise<Part[] | undefined> {
  return new Promise<Part[]>((resolve, reject) => {
    const parts: Part[] = [];
    // Each part comes as bytes, so that none is cut or decoded on the way.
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
