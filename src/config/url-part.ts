/** A part of a store's URL, decoded. What it throws does not repeat the part, which may be a password. */
export function decodeUrlPart(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new Error("write a % as %25");
  }
}
