import { shownUpstream } from "./describe.ts";
import { FIRST_KEYING, KEYING } from "./former-defaults.ts";
import { KEYED_OPTIONS, keyAlike } from "./key-schemes.ts";
import { parseSettings, SettingsError } from "./parse.ts";
import type { RouteOptions } from "./route-options.ts";
import { Routes } from "./routes.ts";
import type { Config } from "./schema.ts";
import { upstreamIdOf } from "./values.ts";

// The part of the settings that decides under which keys a write is stored. It is kept in the store as a user would
// write it, so that a later version reads it as it does a file of settings.

const OF_FIRST_KEYING =
  "protocol others ignore only nulls unicode numbers invalidJson requestIdFrom maxBody tenantHeaders".split(
    " ",
  );

/** A former rule's tokens are never verified, and the address of its keys may hold a credential. */
const NO_KEYS = "https://keys.invalid";

export function keyingOf(config: Config): object {
  const { api, preset, upstream } = config;
  // Under `transparent` the scheme decides whether Host counts. The rest of the address may change freely.
  const scheme = `${upstream.protocol}//api.invalid`;
  return { version: KEYING, api, preset, upstream: scheme, ...withOptions(config, KEYED_OPTIONS) };
}

/** The first release noted no settings. It is taken to have had these, as far as it knew them. */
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

/** Undefined if they are of a later version, and this one cannot read them. */
export function routesOfKeying(keying: object, { upstream }: Config): Routes | undefined {
  // Keying 1 noted no version, and that of the first release has no upstream either.
  const { version = "upstream" in keying ? 1 : FIRST_KEYING, ...settings } = keying as { version?: number };
  if (version > KEYING) return undefined;
  try {
    return new Routes(parseSettings({ upstream: upstream.href, ...settings }), version);
  } catch (error) {
    if (error instanceof SettingsError) return undefined;
    throw error;
  }
}

/** The routes, by name, on which the two key a write differently. */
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
