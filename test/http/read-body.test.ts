import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { Budget } from "../../src/http/body/budget.ts";
import { readBody } from "../../src/proxy/read-body.ts";

// Streams, because sockets cannot be made to deliver chunks in a chosen order within one turn.
test("of three uploads that reach the memory limit together, the two that fit are read", async () => {
  const limit = new Budget(1_000_000);
  const uploads = [1, 2, 3].map(() => Object.assign(new PassThrough(), { headers: {} }));
  const results = Promise.allSettled(
    uploads.map((upload, caller) => readBody(upload, { maxBody: 500_000 }, 60_000, limit.reserve(caller))),
  );
  await new Promise(setImmediate);
  for (const size of [270_000, 100_000]) for (const upload of uploads) upload.write(Buffer.alloc(size));
  for (const upload of uploads) upload.end();
  expect((await results).map(({ value, reason }) => value?.length ?? reason.problem.reason)).toEqual([
    "overloaded",
    370_000,
    370_000,
  ]);
});
