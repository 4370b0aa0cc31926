import { expect, test } from "vitest";
import { exchangesCredentials, ruleOfHead } from "../../src/http/rest/recognize.ts";
import { verbOf } from "../../src/http/rest/verbs.ts";
import { scalarsOf } from "../../src/json/text.ts";

test.each([
  [
    "read",
    "/indexes/books/search /multi-search /_msearch /books/_count /orders/batch-retrieve /v1/jobs:search",
  ],
  ["read", "/api/users.list /Search/ /search.json /search?q=1 /things:batchGet /o/introspect/"],
  ["query", "/query /db/query /folders/1/list /kv/range /stock/count"],
  [
    undefined,
    "/saved-searches /saved-search /research /searches /search/history /search/42 /mailing-list /wish_list",
  ],
  [undefined, "/accounts /orders?search /lists /list/items /discount /api/users.create /search-alerts /"],
])("the rule is %s for %s", (rule, paths) => {
  for (const path of paths.split(" ")) expect(ruleOfHead(verbOf(path), "application/json"), path).toBe(rule);
});

test.each([
  ["/r.git/git-upload-pack", "application/x-git-upload-pack-request", "git"],
  ["/r.git/git-receive-pack", "application/x-git-receive-pack-request", "git"],
  ["/r.git/info/lfs/objects/batch", "application/vnd.git-lfs+json", "git"],
  ["/r.git/info/lfs/locks", "application/vnd.git-lfs+json", undefined],
  ["/r.git/git-receive-pack", "application/json", undefined],
])("%s as %s has the rule %s", (path, type, rule) => {
  expect(ruleOfHead(verbOf(path), type)).toBe(rule);
});

const PASSWORD = { username: "u", password: "p" };

test.each([
  ["/api/token/", PASSWORD],
  ["/api/token/refresh/", { refresh: "r" }],
  ["/api-token-auth/", PASSWORD],
  ["/user/login", { user_name: "u", password: "p", _csrf: "c" }],
  ["/users/sign_in", { "user[password]": "p" }],
  ["/wp-login.php", { pwd: "p" }],
  ["/sessions", { session: PASSWORD }],
  ["/v3/auth/authenticate", { name: "root", password: "p" }],
  ["/v1/auth/userpass/login/alice", { password: "p" }],
  ["/v1/accounts:signInWithPassword", PASSWORD],
  ["/xrpc/com.atproto.server.createSession", PASSWORD],
  ["/auth/jwt/create", PASSWORD],
  ["/auth/refresh", {}],
  ["/api/token", {}, "basic"],
  ["/connect", { grant_type: "client_credentials" }],
  ["/oauth/token", { grant_type: "own", name: "n" }],
])("%s with %j exchanges credentials", (path, body, scheme = undefined) => {
  expect(exchangesCredentials(verbOf(path), scalarsOf(JSON.stringify(body)), scheme)).toBe(true);
});

test.each([
  ["/signup", PASSWORD],
  ["/users", PASSWORD],
  ["/auth/register", PASSWORD],
  ["/auth/sign-up", PASSWORD],
  ["/auth/local/register", PASSWORD],
  ["/v3/auth/user/add", PASSWORD],
  ["/auth/password/reset", { token: "t", password: "p" }],
  ["/api-keys", { password: "p" }],
  ["/users/ann/tokens", { name: "ci", password: "p" }, "basic"],
  ["/users/ann/tokens", {}, "basic"],
  ["/logins", { site: "s", password: "p" }],
  ["/login", { email: "a@example.com", csrf_token: "c" }],
  ["/sessions", {}, "bearer"],
  ["/sessions", { model: "m", max_tokens: 5 }, "bearer"],
  ["/sessions/4/messages", { token: "t", text: "hi" }],
  ["/v1/checkout/sessions", { mode: "payment" }, "basic"],
  ["/charges", { token: "tok_visa" }],
  ["/grants", { grant_type: "research" }],
  ["/clients", { name: "app", grant_type: "client_credentials" }],
])("%s with %j does not", (path, body, scheme = undefined) => {
  expect(exchangesCredentials(verbOf(path), scalarsOf(JSON.stringify(body)), scheme)).toBe(false);
});
