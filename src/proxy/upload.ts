import { Readable } from "node:stream";
import type { Ms } from "../engine/policy.ts";
import { asLargeBody, type RequestBody } from "../http/body/large-body.ts";

/**
 * Returns a large body as a stream, which releases the body once the API has read all of it. `onStall` is called if the
 * API reads nothing for `timeout`.
 */
export function uploadOf(body: RequestBody, timeout: Ms, onStall: () => void): Readable {
  let slices: AsyncIterator<Uint8Array> | undefined = asLargeBody(body).read()[Symbol.asyncIterator]();
  const stall = setTimeout(onStall, timeout);
  return new Readable({
    read(): void {
      stall.refresh();
      slices?.next().then(
        ({ done, value }) => this.push(done ? null : value),
        (error: Error) => this.destroy(error),
      );
    },
    destroy(error, done): void {
      clearTimeout(stall);
      slices = undefined;
      done(error);
    },
  });
}
