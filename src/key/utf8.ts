export const encoder = new TextEncoder();

/** This decoder keeps a leading U+FEFF, because inside a JSON string that is content and not a BOM. */
export const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
