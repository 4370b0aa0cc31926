import { expect, test } from "vitest";
import { answers, held } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { storedKeys } from "../support/stored.ts";

const typed = (type) => ({ headers: { "content-type": type } });
const FORM = typed("application/x-www-form-urlencoded");
const LOGIN = { username: "u", password: "hunter2" };
const PART = '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\nhunter2\r\n--b--\r\n';

test.each([
  ["credentials", "/api/token/", LOGIN],
  ["credentials", "/_session", { name: "u", password: "hunter2" }],
  ["credentials", "/_session", "name=u&password=hunter2", FORM],
  ["credentials", "/o/token/", "grant_type=client_credentials", FORM],
  ["credentials", "/o/token/?grant_type=client_credentials", ""],
  ["credentials", "/login", PART, typed("multipart/form-data; boundary=b")],
  ["git", "/r.git/git-receive-pack", "0000", typed("application/x-git-receive-pack-request")],
  ["git", "/r.git/git-receive-pack", Buffer.alloc(2000), typed("application/x-git-receive-pack-request")],
  ["read", "/indexes/books/search", { q: "x" }],
  ["read", "/_msearch", '{"index":"a"}\n{"query":{}}\n'],
])(
  "%s: %s is sent each time, even after a 502, and nothing is kept",
  async (rule, path, body, options = {}) => {
    const { api, gate, settings } = await guarded({ maxBody: 1000 }, { journal: { arguments: true } });
    api.next(answers(502));
    await gate.post(path, body, options);
    for (const [at, token] of ["alice", "alice", "bob"].entries()) {
      const { text, headers } = await gate.post(path, body, { token, ...options });
      expect([text, headers["content-key"], headers["idempotency-key"]]).toEqual([
        `{"id":${at + 2}}`,
        undefined,
        undefined,
      ]);
    }
    expect(await gate.journal(4)).toMatchObject(
      Array(4).fill({ rule, verdict: "forwarded", outcome: null, content_key: null }),
    );
    expect(gate.outputs.journal.text).not.toContain("hunter2");
    expect(storedKeys(settings.store)).toEqual([]);
  },
);

test("an observer keeps nothing of them either", async () => {
  const { gate, settings } = await guarded({}, { observe: true });
  await gate.post("/login", LOGIN);
  await gate.post("/search", {});
  expect(await gate.journal(2)).toMatchObject([
    { rule: "credentials", mode: "observe" },
    { rule: "read", mode: "observe" },
  ]);
  expect(storedKeys(settings.store)).toEqual([]);
});

test.each(["/login", "/search"])("with a request id, %s is guarded by that alone", async (path) => {
  const { gate } = await guarded();
  const ids = [];
  for (const [id, token] of [["K1"], ["K1"], ["K2"], ["K3", "bob"]])
    ids.push((await gate.post(path, LOGIN, { id, token })).body.id);
  expect(ids).toEqual([1, 1, 2, 3]);
});

test("a query may be repeated, but runs once while it is unanswered or unknown", async () => {
  const { api, gate } = await guarded({ wait: 0 });
  const statuses = [];
  for (const token of ["alice", "alice", "bob"])
    statuses.push((await gate.post("/query", { q: 1 }, { token })).status);
  expect([statuses, (await gate.journal(3))[0].rule]).toEqual([[201, 201, 201], "query"]);
  const slow = held(answers(500));
  api.next(slow);
  const first = gate.post("/query", { q: 2 });
  await received(api, 4);
  expect((await gate.post("/query", { q: 2 })).body.reason).toBe("in_progress");
  slow.release();
  await first;
  expect((await gate.post("/query", { q: 2 })).body.reason).toBe("outcome_unknown");
});

test.each([
  [{}, [], "/signup", 409],
  [{}, [], "/saved-searches", 409],
  [{ recognize: false }, [], "/login", 409],
  [{}, [{ match: "POST /search", window: "1m" }], "/search", 409],
  [{}, [{ match: "POST /login", mode: "enforce" }], "/login", 409],
  [{}, [{ match: "POST /query", answeredWindow: "1m" }], "/query", 409],
  [{ window: "1m" }, [{ match: "POST /login", timeout: "5s" }], "/login", 201],
])("under %j and %j, a second POST to %s gets %i", async (defaults, routes, path, status) => {
  const { gate } = await guarded(defaults, { routes });
  await gate.post(path, LOGIN);
  expect((await gate.post(path, LOGIN)).status).toBe(status);
});
