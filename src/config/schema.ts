import { z } from "zod";
import type { Ms } from "../engine/policy.ts";
import { breaker } from "./breaker.ts";
import { isPostgresUrl, type PostgresAddress, parsePostgresUrl } from "./postgres-url.ts";
import { placeholdersOf } from "./probe.ts";
import { receiptsAddress } from "./receipts.ts";
import { parseRedisUrl, type RedisAddress } from "./redis-url.ts";
import { preset, routeOptions } from "./route-options.ts";
import { plainSegmentsOf, routePattern } from "./route-pattern.ts";
import {
  address,
  apiUrl,
  count,
  delay,
  flag,
  listOf,
  oneOf,
  origin,
  positiveDelay,
  size,
  text,
} from "./values.ts";

const proxyAddress = z.union([
  z.ipv4(),
  z.ipv6(),
  z.cidrv4(),
  z.cidrv6(),
  oneOf("loopback", "linklocal", "uniquelocal"),
]);

/** Parses `store`, which is an SQLite file's name or the URL of Redis or Postgres. */
const store = text.transform((input, context): string | RedisAddress | PostgresAddress => {
  try {
    if (input === ":memory:")
      throw new Error("use a file: a store in memory would forget every write at a restart");
    if (isPostgresUrl(input)) return parsePostgresUrl(input);
    return /:\/\/|^rediss?[:+]/i.test(input) ? parseRedisUrl(input) : input;
  } catch (error) {
    context.issues.push({ code: "custom", message: (error as Error).message, input });
    return z.NEVER;
  }
});

const route = z
  .strictObject({
    match: routePattern.describe('Such as "POST /orders/:id".'),
    upstream: apiUrl
      .optional()
      .describe("Another API for this route. Its writes stand apart from all others."),
    receipts: receiptsAddress
      .optional()
      .describe("The database in which this route's handler commits a receipt with each write."),
    ...routeOptions.shape,
  })
  .superRefine(({ match, probe }, context) => {
    const named = placeholdersOf(probe).filter((name) => name.startsWith("params."));
    for (const name of named.map((each) => each.replace("params.", ":"))) {
      if (!match.segments.includes(name))
        context.addIssue({
          code: "custom",
          path: ["probe", "get"],
          message: `the route's match has no ${name}`,
        });
    }
  });

/** The settings that hold a certificate and its key. */
export const KEY_PAIRS = ["tls", "upstreamTls", "storeTls"];
const keyPair = z.strictObject({ cert: text, key: text }).optional();

const PATH_ERROR = "use a path in which :name marks each secret segment, such as /hooks/*/:secret";
const secrets = z.strictObject({
  names: listOf(text.toLowerCase(), "[pin]")
    .default([])
    .describe("Query parameters, headers and JSON members."),
  paths: listOf(text.regex(/^\/(\S*\/)?:\S+$/, PATH_ERROR).transform(plainSegmentsOf), '["/hooks/*/:secret"]')
    .default([])
    .describe("The beginnings of paths. :name marks a secret segment, and * any other."),
});

export const DEFAULT_STORE = "./writegate.db";

const RANDOM_TEXT = "use a long random text, without spaces, as from `openssl rand -hex 24`";
const storeKey = z.string({ error: RANDOM_TEXT }).trim().min(16, RANDOM_TEXT);
const adminToken = z
  .string({ error: RANDOM_TEXT })
  .trim()
  .regex(/^[!-~]+$/, RANDOM_TEXT);

const TOKENS_ERROR = "use names and tokens, such as { ann: TOKEN }, or ann=TOKEN,bob=TOKEN in the variable";
const admin = z.strictObject(
  {
    listen: address.describe("HOST:PORT for the console, the operators' API, health and metrics."),
    token: adminToken.optional().describe("The bearer token of the operators' API."),
    tokens: z
      .record(z.string().trim().min(1), adminToken, { error: TOKENS_ERROR })
      .refine(
        (tokens) => new Set(Object.values(tokens)).size === Object.keys(tokens).length,
        "give each name a token of its own, or the journal could not say who made a ruling",
      )
      .optional()
      .describe("A token for each operator, by name. The journal says whose token made a ruling."),
  },
  { error: "use names and values, such as listen: 127.0.0.1:9090" },
);

const adminWithToken = admin.refine(({ token, tokens = {} }) => token || Object.keys(tokens).length > 0, {
  path: ["token"],
  error: `${RANDOM_TEXT}. Give it here, or in WRITEGATE_ADMIN_TOKEN`,
});

const settings = z.strictObject(
  {
    $schema: z.string().optional(),
    upstream: apiUrl.describe("The API's URL. A path in it is put before every request's own."),
    api: text.optional().describe("A name for the API. Gateways with different names can share a store."),
    upstreamCa: text.optional().describe("The CA to trust for an https API: a PEM file, or PEM text."),
    upstreamTls: keyPair.describe("A client certificate for the API. Each is a PEM file, or PEM text."),
    upstreamKeepAlive: delay
      .prefault("1s")
      .describe("How long an idle connection to the API is kept. 0 turns reuse off."),
    preserveHost: flag
      .optional()
      .describe(
        "Send the caller's Host to the API. Default: only under preset: transparent, to an http upstream.",
      ),
    preset: preset.optional(),
    breaker: breaker.optional(),
    listen: address.prefault("127.0.0.1:8080").describe("HOST:PORT to listen on."),
    workers: count
      .refine((workers) => workers >= 1 && workers <= 256, "use 1 to 256")
      .default(1)
      .describe("How many processes serve the port."),
    keepAlive: positiveDelay
      .prefault("72s")
      .describe("How long a caller's idle connection is kept. Make it longer than a balancer's own."),
    tls: keyPair.describe("Serve https. Each is a PEM file, or PEM text."),
    trustProxy: z
      .union([flag, z.array(proxyAddress), proxyAddress], {
        error: "use true, false, or the proxies' addresses, such as [10.0.0.0/8]",
      })
      .default(false)
      .describe("Whose X-Forwarded-* headers to believe: true for any peer, or addresses and ranges."),
    cors: z
      .strictObject({
        origins: listOf(origin, "[https://app.example.com]").describe(
          "The origins whose pages may call the API.",
        ),
        credentials: flag.default(false).describe("Let those pages send cookies."),
      })
      .refine(
        (cors) => !(cors.credentials && cors.origins.includes("*")),
        'name the origins: with credentials, "*" lets any site act as the user',
      )
      .optional(),
    store: store
      .prefault(DEFAULT_STORE)
      .describe(
        "The store's file, or a postgres://, redis://, rediss://, redis+sentinel:// or redis+cluster:// URL.",
      ),
    storeCa: text
      .optional()
      .describe("The CA to trust for a Postgres or rediss:// store: a PEM file, or PEM text."),
    storeTls: keyPair.describe(
      "A client certificate for a Postgres or rediss:// store. Each is a PEM file, or PEM text.",
    ),
    storeKey: storeKey
      .optional()
      .describe("A secret that seals every stored answer. All gateways on a store need the same one."),
    formerStoreKeys: listOf(storeKey, "[THE-OLD-KEY]")
      .default([])
      .describe("Keys that open stored answers but seal none, so that storeKey can be rotated."),
    storeMayForget: flag
      .default(false)
      .describe("Accept a Redis or Postgres that is set up to lose writes. For development only."),
    maxStoreSize: size.prefault("10GiB").describe("An embedded store of this size refuses new writes."),
    onStoreDown: oneOf("refuse", "forward")
      .default("refuse")
      .describe("forward sends writes unguarded while the store is down."),
    lease: positiveDelay
      .prefault("10s")
      .describe("A write whose gateway is silent for this long is unknown."),
    maxBuffered: size.prefault("256MiB").describe("The most bytes held for all writes together."),
    maxWaiters: count.default(1000).describe("The most requests that may wait for writes in flight."),
    bodyTimeout: positiveDelay
      .prefault("10s")
      .describe("A write's body must end, or grow by 64 KiB, in each such period."),
    drainTimeout: delay
      .prefault("60s")
      .describe("How long writes in flight may take to finish at a shutdown."),
    observe: flag.default(false).describe("Turn every enforcing route to mode: observe."),
    admin: adminWithToken.optional(),
    journal: z
      .strictObject({ arguments: flag.default(false).describe("Add each write's body to its line.") })
      .prefault({}),
    secrets: secrets.prefault({}).describe("Credentials that the gateway cannot tell by their shape."),
    defaults: routeOptions.prefault({}).describe("Route options for every route."),
    routes: listOf(route, '[{ match: "POST /orders" }]').default([]).describe("The first match wins."),
  },
  { error: "use names and values, such as upstream: http://127.0.0.1:3000" },
);

export const settingsSchema = settings
  .refine(({ admin, listen }) => !admin?.listen.port || admin.listen.port !== listen.port, {
    path: ["admin", "listen"],
    error: "use another port than listen, which callers can reach",
    when: ({ issues }) => issues.length === 0,
  })
  .refine(({ defaults, routes }) => routes.every((own) => suitsReceipts({ ...defaults, ...own })), {
    path: ["routes"],
    error: "a route with receipts needs protocol: http and onUnknown: hold",
    when: ({ issues }) => issues.length === 0,
  });

/**
 * Receipts need `protocol: http` and `onUnknown: hold`. With `onUnknown: resend`, an unknown write is sent again while
 * its first attempt may still commit. The gateway voids only the last attempt, so it could then report a write as not
 * applied although an earlier attempt had applied it.
 */
function suitsReceipts({
  receipts,
  protocol = "http",
  onUnknown = "hold",
}: Partial<z.output<typeof route>>): boolean {
  return receipts === undefined || (protocol === "http" && onUnknown === "hold");
}

/** Settings as a user writes them. */
export type Settings = z.input<typeof settingsSchema>;

/** Settings after they have been checked, with their defaults filled in. */
export type Config = z.output<typeof settingsSchema> & {
  /** How long to wait for the API's answer after a timeout. Users cannot set this, and tests shorten it. */
  readonly lateAnswerWait?: Ms;
};

/**
 * Returns the JSON Schema for editors. `upstream` and `admin.token` are optional in it, because they may come from a
 * flag or a variable.
 */
export function jsonSchema(): object {
  const schema = settings
    .partial({ upstream: true })
    .extend({ admin: admin.partial().optional() })
    .meta({ title: "writegate settings" });
  return z.toJSONSchema(schema, { io: "input", target: "draft-7" });
}
