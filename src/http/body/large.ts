import { createHash, type Hash } from "node:crypto";
import type { Content } from "../../flow/content.ts";
import { tooLarge } from "../../flow/explain.ts";
import { resourceOf } from "../../flow/payload.ts";
import { probeParamsIn } from "../../flow/probe-params.ts";
import { ProblemError } from "../../flow/problem.ts";
import { headOf, KEY_VERSION } from "../../key/content-key.ts";
import { boundaryOf } from "../../key/media-type.ts";
import { normalizeResource } from "../../key/resource.ts";
import { NO_BYTES } from "../../util/bytes.ts";
import type { Request } from "../channel.ts";
import { codingsOf } from "../message/codings.ts";
import { REQUEST_ID_HEADERS } from "../message/header-names.ts";
import { mediaTypeOf } from "../message/payload.ts";
import { requestIdOf } from "../message/request-id.ts";
import type { LargeBody } from "./large-body.ts";

/**
 * A multipart body that exceeds either of these limits is hashed whole, including its boundaries. (RFC 2046 allows a
 * boundary only 70 characters.)
 */
const MAX_PARTS = 10_000;
const MAX_BOUNDARY_LENGTH = 200;

/**
 * Computes the content key of a body that is too large to parse, by the rule in `spec/key.md` for bodies that are not
 * JSON. May throw a ProblemError.
 */
export async function contentOfLarge(request: Request, body: LargeBody): Promise<Content> {
  const { method, target, headers, route } = request;
  // This route takes the request id from a field of the body, but this body is too large to parse. Without its id, a
  // retry whose bytes differ would not be recognised. So the request is refused, unless a header gives an id.
  if (typeof route.requestIdFrom === "string" && !REQUEST_ID_HEADERS.some((name) => headers.get(name)))
    throw new ProblemError(tooLarge(route.maxBody, " for a route whose request id is in the body"));
  const requestId = requestIdOf(route, headers, NO_BYTES);
  const resource = normalizeResource(resourceOf(target, route));
  // A compressed body is hashed as it is, so that a small upload cannot make the gateway inflate a gigabyte.
  const type = codingsOf(headers).length > 0 ? "" : mediaTypeOf(request);
  const hash = createHash("sha256").update(headOf(method, resource, `bytes:${type}`));
  const boundary = type.startsWith("multipart/")
    ? boundaryOf(headers.first("content-type") ?? "")
    : undefined;
  // The boundaries of a multipart body are left out of the hash, because a client may pick a new one for a retry.
  const pieces = boundary ? await piecesOf(body, Buffer.from(`--${boundary}`)) : undefined;
  for (const [start, end] of pieces ?? []) await feed(hash.update(`${end - start}\n`), body.read(start, end));
  if (pieces === undefined) await feed(hash, body.read());
  const digest = hash.copy().update("\nnot the key").digest("hex");
  return {
    print: { key: `${KEY_VERSION}:${hash.digest("hex")}`, resource, blank: false },
    requestId,
    probeParams: probeParamsIn(route, target, NO_BYTES),
    digest,
    holdsSecret: true,
  };
}

async function feed(hash: Hash, slices: AsyncIterable<Uint8Array>): Promise<void> {
  for await (const slice of slices) hash.update(slice);
}

/**
 * Splits a multipart body at its delimiter, and returns the start and end offset of each piece. Returns undefined if
 * there are too many pieces or the delimiter is too long.
 */
async function piecesOf(body: LargeBody, delimiter: Buffer): Promise<[number, number][] | undefined> {
  if (delimiter.length > MAX_BOUNDARY_LENGTH) return undefined;
  const pieces: [number, number][] = [];
  let [unsearched, offset, start] = [Buffer.alloc(0), 0, 0];
  for await (const slice of body.read()) {
    const bytes = Buffer.concat([unsearched, slice]);
    for (let at = bytes.indexOf(delimiter); at !== -1; at = bytes.indexOf(delimiter, start - offset)) {
      if (pieces.push([start, offset + at]) > MAX_PARTS) return undefined;
      start = offset + at + delimiter.length;
    }
    // A delimiter may begin in this slice and end in the next.
    const searched = Math.max(start - offset, bytes.length - delimiter.length + 1, 0);
    unsearched = bytes.subarray(searched);
    offset += searched;
  }
  return [...pieces, [start, body.length]];
}
