import { expect, test } from "vitest";
import { allFieldsIn } from "../../src/http/rest/fields.ts";
import { isLogin } from "../../src/http/rest/login.ts";
import { ruleOfHead } from "../../src/http/rest/recognize.ts";
import { verbOf } from "../../src/http/rest/verbs.ts";

test.each([
  [
    "read",
    "/indexes/books/search /multi-search /_msearch /books/_count /orders/batch-retrieve /v1/jobs:search",
  ],
  ["read", "/api/users.list /Search/ /search.json /search?q=1 /things:batchGet /o/introspect/"],
  ["query", "/query /db/query /folders/1/list /kv/range /stock/count"],
  ["read", "/places/autocomplete /logs-7/_count /v2/counts/batch-retrieve-counts"],
  ["query", "/phones/lookup /reports/retrieve /payments/41/autocomplete /items/7:list /domains/a.info"],
  [undefined, "/carts/batch-get-or-create"],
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

const logsIn = (path, body, scheme) =>
  isLogin(verbOf(path), allFieldsIn(Buffer.from(JSON.stringify(body)), "application/json"), scheme);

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
  ["/oauth/token", { grant_type: "own", client_id: "c" }],
  [
    "/oauth2/v2.0/token",
    { grant_type: "authorization_code", code: "c", code_verifier: "v", redirect_uri: "/" },
  ],
  ["/payments/oauth/token", { grant_type: "client_credentials", scope: "pay", audience: "a" }, "basic"],
  ["/checkout/login", { email: "a@example.com", password: "tok_1", remember_me: true }],
  ["/tenants/41/login", { ...PASSWORD, "g-recaptcha-response": "r", otp: "1", website: "" }],
  ["/wp-login.php", { log: "u", pwd: "p", "wp-submit": "Log In", redirect_to: "/", testcookie: "1" }],
  ["/users/sign_in", { user: { email: "e", password: "p", remember_me: "0" }, commit: "Log in", utf8: "✓" }],
  ["/Account/Login", { "Input.Email": "e", "Input.Password": "p", __RequestVerificationToken: "t" }],
  ["/v1/accounts:signInWithPassword", { email: "e", password: "p", returnSecureToken: true }],
  [
    "/v3/auth/tokens",
    { auth: { identity: { methods: ["password"], password: { user: { name: "u", password: "p" } } } } },
  ],
  ["/v1/auth/approle/login", { role_id: "r", secret_id: "s" }],
  ["/_matrix/client/v3/login", { type: "m.login.password", identifier: { user: "u" }, password: "p" }],
  ["/api/token/verify/", { token: "t" }],
])("%s with %j exchanges credentials", (path, body, scheme = undefined) => {
  expect(logsIn(path, body, scheme)).toBe(true);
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
  expect(logsIn(path, body, scheme)).toBe(false);
});
