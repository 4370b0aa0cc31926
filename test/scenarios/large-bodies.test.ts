import { hash, randomBytes } from "node:crypto";
import { readdirSync, readlinkSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { contentKey } from "../../src/key/index.ts";
import { answers } from "../support/api.ts";
import { answerTo, open } from "../support/client.ts";
import { guarded } from "../support/gateway.ts";

const FILE = randomBytes(12e6);
const typed = (type, more = {}) => ({ "content-type": type, ...more });
const BINARY = typed("application/octet-stream");
const CHUNKED = typed("application/octet-stream", { "transfer-encoding": "chunked" });
const sha = (bytes) => hash("sha256", bytes);

async function multipart(file) {
  const form = new FormData();
  form.append("title", "scan");
  form.append("file", new Blob([file]), "scan.pdf");
  const encoded = new Response(form);
  return [Buffer.from(await encoded.arrayBuffer()), typed(encoded.headers.get("content-type"))];
}

describe.each(["strict", "transparent"])("under %s", (preset) => {
  test.each([
    ["with a length", BINARY],
    ["in chunks", CHUNKED],
  ])("12 MB %s reach the API whole, once for each request id", async (_how, headers) => {
    const { api, gate } = await guarded({}, { preset });
    const first = await gate.post("/files", FILE, { headers, id: "K1" });
    const retry = await gate.post("/files", FILE, { headers, id: "K1" });
    expect([first.status, retry.status, retry.headers["idempotent-replayed"]]).toEqual([201, 201, "true"]);
    expect(first.headers["write-unguarded"]).toBeUndefined();
    expect(first.headers["content-key"]).toBe(
      contentKey({ operation: "POST", resource: "/files", body: FILE, contentType: BINARY["content-type"] }),
    );
    expect(api.writes.map(({ body }) => sha(body))).toEqual([sha(FILE)]);
  });

  test("without an id, a large body is matched by its bytes", async () => {
    const { api, gate } = await guarded({}, { preset });
    api.next(answers(502));
    const post = async (bytes) => (await gate.post("/files", bytes, { headers: BINARY })).status;
    expect([await post(FILE), await post(FILE), await post(FILE.subarray(1))]).toEqual([502, 409, 201]);
  });

  test("a body that only decompresses past the limit is guarded, and sent as it came", async () => {
    const { api, gate } = await guarded({}, { preset });
    const packed = gzipSync(JSON.stringify({ text: "x".repeat(30e6) }));
    const post = () => gate.post("/notes", packed, { id: "K1", headers: { "content-encoding": "gzip" } });
    expect([(await post()).body.id, (await post()).body.id]).toEqual([1, 1]);
    expect(api.writes.map(({ body }) => sha(body))).toEqual([sha(packed)]);
  });

  test("a maxBody that is set is the limit", async () => {
    const { api, gate } = await guarded({ maxBody: "1MiB" }, { preset });
    const { body } = await gate.post("/files", FILE.subarray(0, 2e6), { headers: BINARY });
    expect([body.reason, api.writes.length]).toEqual(["body_too_large", 0]);
  });
});

test("a large attachment that is retried with a new boundary is the same write", async () => {
  const { api, gate } = await guarded();
  const [[bytes, headers], [again, newHeaders]] = [await multipart(FILE), await multipart(FILE)];
  expect(headers).not.toEqual(newHeaders);
  const first = await gate.post("/files", bytes, { headers, id: "K1" });
  expect(first.headers["content-key"]).toBe(
    contentKey({ operation: "POST", resource: "/files", body: bytes, contentType: headers["content-type"] }),
  );
  expect((await gate.post("/files", again, { headers: newHeaders, id: "K1" })).body.replayed).toBe(true);
  expect(api.writes).toHaveLength(1);
});

test("a body past 1 GiB is refused before it is sent", async () => {
  const { api, gate } = await guarded();
  const request = open(gate.url, "POST", "/files", { headers: { "content-length": 2 ** 30 + 1 } });
  request.on("error", () => undefined).write("x");
  // The gateway lingers for a caller that is still sending, so only the head is awaited.
  const [response] = await new Promise((resolve) => request.once("response", (...args) => resolve(args)));
  request.destroy();
  expect([response.statusCode, api.writes.length]).toEqual([413, 0]);
});

test("a large body is refused where its request id can only be inside it", async () => {
  const { api, gate } = await guarded({ requestIdFrom: "/id", window: 0 });
  const { body } = await gate.post("/hooks", { id: "evt_1", text: "x".repeat(11e6) });
  expect([body.reason, api.writes.length]).toEqual(["body_too_large", 0]);
});

test("a large GraphQL upload is guarded as a mutation", async () => {
  const { api, gate } = await guarded(
    { protocol: "graphql" },
    {},
    { usually: answers(200, { data: { put: 1 } }) },
  );
  const [bytes, headers] = await multipart(FILE);
  for (const _ of [1, 2])
    expect((await gate.post("/graphql", bytes, { headers, id: "K1" })).body.data).toEqual({ put: 1 });
  expect(api.writes).toHaveLength(1);
});

test("an observer passes a large body on whole, and knows its retry", async () => {
  const { api, gate } = await guarded({}, { observe: true });
  for (const headers of [BINARY, CHUNKED]) await gate.post("/files", FILE, { headers, id: "K1" });
  expect((await gate.journal(2)).map(({ verdict }) => verdict)).toEqual(["forwarded", "replayed"]);
  expect(api.writes.map(({ body }) => sha(body))).toEqual([sha(FILE), sha(FILE)]);
});

const spools = () =>
  readdirSync("/proc/self/fd").flatMap((descriptor) => {
    try {
      return /writegate-[\da-f-]{36}.*/.exec(readlinkSync(`/proc/self/fd/${descriptor}`)) ?? [];
    } catch {
      return [];
    }
  });

test.runIf(process.platform === "linux")("a spool has no name, and ends with its request", async () => {
  const { api, gate } = await guarded();
  const start = async () => {
    const request = open(gate.url, "POST", "/files", {
      headers: { ...BINARY, "content-length": FILE.length },
    });
    request.on("error", () => undefined).write(FILE.subarray(0, 11e6));
    await expect.poll(spools).toEqual([expect.stringMatching(/ \(deleted\)$/)]);
    return request;
  };
  (await start()).destroy();
  await expect.poll(spools).toEqual([]);
  expect((await answerTo((await start()).end(FILE.subarray(11e6)))).status).toBe(201);
  await expect.poll(spools).toEqual([]);
  expect(api.writes).toHaveLength(1);
});

test.runIf(process.platform === "linux")(
  "slow uploads hold only the room that they have filled",
  async () => {
    const { api, gate } = await guarded();
    for (const [at, gibibytes] of [1, 1, 1, 0.5].entries()) {
      const headers = { ...BINARY, "content-length": gibibytes * 2 ** 30 };
      const upload = open(gate.url, "POST", "/files", { token: `slow-${at}`, headers });
      onTestFinished(() => void upload.destroy());
      upload.on("error", () => undefined).write(FILE.subarray(0, 11e6));
    }
    await expect.poll(() => spools().length).toBe(4);
    expect([(await gate.post("/files", FILE, { headers: BINARY })).status, api.writes.length]).toEqual([
      201, 1,
    ]);
  },
);
