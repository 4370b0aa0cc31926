/** Percent-decodes a part of a store's URL. The error does not quote the part, which may be a password. */
export function decodeUrlPart(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new Error("write a % as %25");
  }
}
