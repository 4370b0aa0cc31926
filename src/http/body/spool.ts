import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { MAX_SPOOLED_BODY } from "../../config/route.ts";
import { NO_DISK, tooLarge } from "../../flow/explain.ts";
import { overloaded, ProblemError } from "../../flow/problem.ts";
import { Budget, type Share } from "./budget.ts";
import { type LargeBody, SLICE_BYTES } from "./large-body.ts";

/** The disk space that this process may use for all the bodies that it keeps on disk. */
const DISK = new Budget(4 * MAX_SPOOLED_BODY);

/**
 * A body that is kept on disk. Its file is unlinked at once, so the operating system frees the disk space when the file
 * is closed or the process ends.
 */
export class Spool implements LargeBody {
  length = 0;
  private readonly room: Share;
  private file: Promise<FileHandle> | undefined;

  /**
   * `memory` is the request's share of the memory budget. That share is closed no later than the end of the request.
   * When it is closed, the spool closes its file and gives its disk space back.
   */
  constructor(memory: Share) {
    this.room = DISK.reserve(memory.caller);
    memory.onClose(() => {
      this.room.close();
      this.file?.then((file) => file.close()).catch(() => undefined);
    });
  }

  /**
   * Writes all of `source` to disk. `expected` is its length, if that is known. Returns false if the source is
   * destroyed before its end. Past a limit it throws a ProblemError, and leaves the unwritten bytes in the source.
   */
  async fill(source: Readable, expected = 0): Promise<boolean> {
    // This only checks that the declared length would fit. Disk space is reserved later, as the bytes arrive. Otherwise
    // a few slow uploads could hold all of it just by declaring a large Content-Length.
    if (!DISK.hasRoom(this.room, expected)) throw new ProblemError(NO_DISK);
    try {
      for await (const chunk of source.iterator({ destroyOnReturn: false })) {
        await this.append(chunk).catch((error: unknown) => {
          source.unshift(chunk);
          throw error;
        });
      }
      return true;
    } catch (error) {
      if (error instanceof ProblemError) throw error;
      return false;
    }
  }

  async *read(start = 0, end = this.length): AsyncGenerator<Uint8Array> {
    for (let position = start; position < end; ) {
      const slice = Buffer.allocUnsafe(Math.min(SLICE_BYTES, end - position));
      const { bytesRead } = await (await (this.file as Promise<FileHandle>)).read(slice, { position });
      position += bytesRead;
      yield slice.subarray(0, bytesRead);
    }
  }

  private async append(chunk: Uint8Array): Promise<void> {
    const length = this.length + chunk.length;
    if (length > MAX_SPOOLED_BODY) throw new ProblemError(tooLarge(MAX_SPOOLED_BODY));
    if (!this.room.take(chunk.length)) throw new ProblemError(NO_DISK);
    try {
      this.file ??= openUnnamedFile();
      await (await this.file).appendFile(chunk);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw new ProblemError(
        overloaded(`The gateway cannot keep a body of this size on its disk (${code}).`),
      );
    }
    this.length = length;
  }
}

async function openUnnamedFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `writegate-${randomUUID()}`);
  const file = await open(path, "ax+", 0o600);
  await unlink(path);
  return file;
}
