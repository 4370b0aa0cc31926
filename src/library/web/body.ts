import { Readable } from "node:stream";
import type { BodySettings } from "../../config/route.ts";
import { bodyLimitOf } from "../../config/route.ts";
import { NO_ROOM, tooLarge } from "../../flow/explain.ts";
import { ProblemError } from "../../flow/problem.ts";
import type { Share } from "../../http/body/budget.ts";
import type { RequestBody } from "../../http/body/large-body.ts";
import { Spool } from "../../http/body/spool.ts";

/** The body of a web Request. The guard reads it first, and keeps it so that the handler can read all of it again. */
export class WebBody {
  private readonly source: Readable;
  private readonly chunks: Uint8Array[] = [];
  private spool: Spool | undefined;
  private isWhole = false;

  constructor(stream: ReadableStream<Uint8Array> | null) {
    this.source = (stream ? Readable.fromWeb(stream as never) : Readable.from([])).on(
      "error",
      () => undefined,
    );
  }

  /**
   * Reads the body. Returns undefined if the caller hangs up before it ends. Throws a ProblemError if the body is too
   * large, or there is no memory for it.
   */
  async read(length: number, route: BodySettings, memory: Share): Promise<RequestBody | undefined> {
    const { source, chunks } = this;
    const limit = bodyLimitOf(route);
    if (length > limit) throw new ProblemError(tooLarge(limit));
    let size = 0;
    try {
      for await (const chunk of source.iterator({ destroyOnReturn: false })) {
        size += chunk.length;
        chunks.push(chunk);
        if (size > limit || !memory.take(chunk.length))
          throw new ProblemError(size > limit ? tooLarge(limit) : NO_ROOM);
        if (size > route.maxBody) break;
      }
    } catch (error) {
      if (error instanceof ProblemError) throw error;
      return undefined;
    }
    const start = Buffer.concat(chunks.splice(0), size);
    this.isWhole = size <= route.maxBody || source.readableEnded;
    if (this.isWhole) {
      chunks.push(start);
      return start;
    }
    source.unshift(start);
    memory.giveBack(size);
    this.spool = new Spool(memory);
    return (await this.spool.fill(source, length)) ? this.spool : undefined;
  }

  /** Returns the whole body from its start, however much of it the guard has read. */
  again(): Uint8Array | AsyncIterable<Uint8Array> {
    return this.isWhole ? this.chunks[0] : this.slices();
  }

  private async *slices(): AsyncGenerator<Uint8Array> {
    yield* this.spool?.read() ?? this.chunks;
    if (!this.source.readableEnded) yield* this.source;
  }
}
