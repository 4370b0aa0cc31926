import type { Disclosure } from "../../engine/rules/disclose.ts";
import type { HeaderList } from "./header-list.ts";
import { headerForm } from "./request-id.ts";

export const WRITE_HEADER_NAMES = [
  "Content-Key",
  "Idempotency-Key",
  "Write-Attempt",
  "Write-Outcome",
  "Idempotent-Replayed",
  "Write-Unguarded",
];

export function setWriteHeaders(headers: HeaderList, disclosure: Disclosure): HeaderList {
  headers
    .set("Content-Key", disclosure.contentKey)
    .set("Idempotency-Key", disclosure.requestId && headerForm(disclosure.requestId))
    .set("Write-Attempt", disclosure.attempt?.toString())
    .set("Write-Outcome", disclosure.outcome);
  if (disclosure.replayed) headers.set("Idempotent-Replayed", "true");
  if (disclosure.unguarded) headers.set("Write-Unguarded", "true");
  return headers;
}
