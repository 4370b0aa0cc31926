import { keyOf, resourceOf } from "../../flow/payload.ts";
import type { Fingerprint } from "../../key/content-key.ts";
import type { StringVisitor } from "../../key/json/scanner.ts";
import { mediaType } from "../../key/media-type.ts";
import type { KeyOptions } from "../../key/options.ts";
import type { Request } from "../channel.ts";

export function keyOfRequest(
  { method, target, route, headers }: Request,
  body: Uint8Array,
  options: KeyOptions,
  visitor?: StringVisitor,
): Fingerprint {
  const contentType = headers.first("content-type") ?? "";
  return keyOf(
    { operation: method, resource: resourceOf(target, route), body, contentType },
    options,
    visitor,
  );
}

export function mediaTypeOf({ headers }: Request): string {
  return mediaType(headers.first("content-type") ?? "");
}
