/** A body that is too large to parse, and may be too large for memory. It can be read more than once. */
export interface LargeBody {
  readonly length: number;
  read(start?: number, end?: number): AsyncIterable<Uint8Array>;
}

export type RequestBody = Uint8Array | LargeBody;

export const SLICE_BYTES = 256 * 1024;

export function asLargeBody(body: RequestBody): LargeBody {
  if (!(body instanceof Uint8Array)) return body;
  return {
    length: body.length,
    async *read(start = 0, end = body.length) {
      for (let at = start; at < end; at += SLICE_BYTES)
        yield body.subarray(at, Math.min(at + SLICE_BYTES, end));
    },
  };
}
