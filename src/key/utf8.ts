export const encoder = new TextEncoder();

/** Keeps a leading U+FEFF, which inside a JSON string is content. */
export const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
