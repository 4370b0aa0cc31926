import type { HeaderList } from "../http/message/header-list.ts";

/** The transfer codings that are still on a body after Node or undici has read it. */
export function transferCodingsOf(headers: HeaderList): string[] {
  return headers.tokens("transfer-encoding").filter((name) => name !== "chunked" && name !== "identity");
}

/**
 * Copies any compression named in Transfer-Encoding to Content-Encoding. The gateway does not forward
 * Transfer-Encoding, so the caller would otherwise not know that the body is compressed.
 */
export function relabelTransferCodings(headers: HeaderList): HeaderList {
  const codings = transferCodingsOf(headers);
  if (codings.length === 0) return headers;
  return headers.set("Content-Encoding", [...headers.all("content-encoding"), ...codings].join(", "));
}
