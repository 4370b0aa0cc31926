import { shownUpstream } from "./describe.ts";
import { FIRST_KEYING, KEYING } from "./former-defaults.ts";
import { KEYED_OPTIONS, keyAlike } from "./key-schemes.ts";
import { parseSettings, SettingsError } from "./parse.ts";
import type { RouteOptions } from "./route-options.ts";
import { Routes } from "./routes.ts";
import type { Config } from "./schema.ts";
import { upstreamIdOf } from "./values.ts";

// A "keying" is the part of the settings that decides under which keys a write is stored. It is kept in the store in
// the form that a user would write, so that a later version can parse it like a settings file.

const OF_FIRST_KEYING =
  "protocol others ignore only nulls unicode numbers invalidJson requestIdFrom maxBody tenantHeaders".split(
    " ",
  );

/**
 * A placeholder for `jwks` in stored settings, because the real URL may hold a credential. Stored settings are never
 * used to verify a token, so they do not need it.
 */
const NO_KEYS = "https://keys.invalid";

export function keyingOf(config: Config): object {
  const { api, preset, upstream } = config;
  // The upstream's URL is replaced with a placeholder. Its scheme is kept because it can affect a write's keys: under
  // the `transparent` preset, the Host header tells tenants apart for an `http:` upstream, but not for `https:`.
  const scheme = `${upstream.protocol}//api.invalid`;
  return { version: KEYING, api, preset, upstream: scheme, ...withOptions(config, KEYED_OPTIONS) };
}

/**
 * Guesses the settings under which writegate's first release stored its writes, since that release did not record them.
 * The guess is that the operator has not changed any of the options that already existed then.
 */
export function firstKeyingOf(config: Config): object {
  return withOptions(config, OF_FIRST_KEYING);
}

function withOptions(config: Config, names: readonly string[]): object {
  const { preserveHost, defaults, routes, secrets } = config;
  const pick = ({ tools, caller, ...options }: RouteOptions): object => ({
    ...Object.fromEntries(Object.entries(options).filter(([name]) => names.includes(name))),
    caller:
      typeof caller === "object" && caller.jwt
        ? { ...caller, jwt: { ...caller.jwt, jwks: NO_KEYS } }
        : caller,
    tools: tools && Object.fromEntries(Object.entries(tools).map(([name, own]) => [name, pick(own)])),
  });
  const ownUpstream = (upstream = config.upstream): string | undefined =>
    upstreamIdOf(upstream) === upstreamIdOf(config.upstream)
      ? undefined
      : shownUpstream({ upstream, secrets });
  return {
    preserveHost,
    defaults: pick(defaults),
    routes: routes.map((route) => ({
      match: route.match.name,
      upstream: ownUpstream(route.upstream),
      ...pick(route),
    })),
  };
}

/**
 * Each gateway stores those of its settings that affect keys. This builds routes from such stored settings. Returns
 * undefined if they come from a newer version of writegate, or cannot be parsed.
 */
export function routesOfKeying(keying: object, { upstream }: Config): Routes | undefined {
  // Early releases stored their settings without `version`, so it is inferred: those of version 1 include `upstream`,
  // and those of the first release do not.
  const { version = "upstream" in keying ? 1 : FIRST_KEYING, ...settings } = keying as { version?: number };
  if (version > KEYING) return undefined;
  try {
    return new Routes(parseSettings({ upstream: upstream.href, ...settings }), version);
  } catch (error) {
    if (error instanceof SettingsError) return undefined;
    throw error;
  }
}

/** Returns the names of the routes on which `ours` and `theirs` key a write differently. */
export function differencesOf(ours: Routes, theirs: Routes): string[] {
  const names = new Set([...ours.all(), ...theirs.all()].map(({ name }) => name));
  const differs = (name: string | undefined): boolean => {
    const [method, path] = name?.replace(/^\*/, "POST").split(" ") ?? [];
    const [a, b] = [ours, theirs].map((routes) =>
      name ? routes.find(method, path) : routes.unmatched("POST"),
    );
    return !keyAlike(a, b);
  };
  return [...names].filter(differs).map((name) => name ?? "defaults");
}
