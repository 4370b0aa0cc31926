const PARAMETER = /;[ \t]*([^=;" \t]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^; \t]*))/g;

const OUTER_SPACE = /^[ \t]+|(?<![ \t])[ \t]+$/g;

/** Returns the media type of a Content-Type, in lower case and without parameters. */
export function mediaType(contentType: string): string {
  if (contentType === "application/json") return contentType;
  return contentType.split(";", 1)[0].replace(OUTER_SPACE, "").toLowerCase();
}

export function isJson(type: string): boolean {
  return type === "application/json" || type.endsWith("+json");
}

export function boundaryOf(contentType: string): string | undefined {
  for (const [, name, quoted, bare] of contentType.matchAll(PARAMETER)) {
    if (name.toLowerCase() === "boundary") return bare ?? quoted.replace(/\\(.)/g, "$1");
  }
  return undefined;
}
