export function pathOf(target: string): string {
  const mark = target.indexOf("?");
  return mark === -1 ? target : target.slice(0, mark);
}

/**
 * Splits a target's path into segments, without decoding them. A trailing slash is ignored, because most APIs serve
 * `/orders/` as `/orders`.
 */
export function segmentsOf(target: string): string[] {
  const segments = pathOf(target).split("/");
  if (segments.at(-1) === "") segments.pop();
  if (segments[0] === "") segments.shift();
  return segments;
}

/**
 * Returns the last segment of a path, decoded. For a Location header, this segment is used as the id of the created
 * record.
 */
export function lastSegmentOf(target: string): string | undefined {
  const segment = segmentsOf(target).findLast(Boolean);
  return segment && decodeSegment(segment);
}

export function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
