import { parseSettings, type SettingPath } from "./parse.ts";
import { type Config, KEY_PAIRS, type Settings, settingsSchema } from "./schema.ts";
import { readSettingsFile } from "./settings-file.ts";

interface Override {
  readonly source: string;
  readonly path: readonly string[];
  readonly value: unknown;
}

const NOT_SCALAR = ["$schema", ...KEY_PAIRS, "cors", "admin", "journal", "secrets", "defaults", "routes"];
const LISTS = [
  "WRITEGATE_FORMER_STORE_KEYS",
  "WRITEGATE_SECRETS_NAMES",
  "WRITEGATE_SECRETS_PATHS",
  "WRITEGATE_CORS_ORIGINS",
];

/**
 * Each setting outside `defaults` and `routes` has an environment variable, such as WRITEGATE_TLS_CERT for `tls.cert`.
 */
const VARIABLES = new Map(
  [
    ...Object.keys(settingsSchema.shape).filter((name) => !NOT_SCALAR.includes(name)),
    ...KEY_PAIRS.flatMap((name) => [`${name}.cert`, `${name}.key`]),
    ...["cors.origins", "cors.credentials", "journal.arguments"],
    ...["admin.listen", "admin.token", "admin.tokens", "secrets.names", "secrets.paths"],
  ].map((name) => [`WRITEGATE_${name.replace(/\.|(?=[A-Z])/g, "_").toUpperCase()}`, name.split(".")]),
);

type Environment = Readonly<Record<string, string | undefined>>;

/** Settings as a user writes them, not yet checked. */
export type Values = Record<string, unknown>;

export interface Loaded {
  readonly config: Config;
  /** The raw settings from which `config` was parsed. Unlike `config`, they can be sent to another process. */
  readonly values: Values;
}

export function loadSettings(...sources: Parameters<typeof loadWithValues>): Config {
  return loadWithValues(...sources).config;
}

/**
 * Loads the settings. Flags override environment variables, which override the file, which overrides the defaults that
 * are passed in: `usualAdmin` for the `admin` section, and `usual` for the top-level settings.
 */
export function loadWithValues(
  flags: Record<string, unknown>,
  env: Environment,
  file: string | undefined,
  usualAdmin?: Settings["admin"],
  usual: Record<string, unknown> = {},
): Loaded {
  const fromFile = file ? readSettingsFile(file) : undefined;
  const overrides = [...fromVariables(env), ...fromFlags(flags)];
  const values = { ...usual, ...fromFile?.values };
  if (usualAdmin) values.admin = { ...usualAdmin, ...(values.admin as object) };
  for (const { source, path, value } of overrides) {
    // WRITEGATE_ADMIN_TOKEN alone does not turn the admin listener on, because it may be set only for the command
    // `writegate writes`.
    if (source === "WRITEGATE_ADMIN_TOKEN" && values.admin === undefined) continue;
    const [name, inner] = path;
    values[name] = inner === undefined ? value : { ...(values[name] as object), [inner]: value };
  }
  const locator = (path: SettingPath): string | undefined =>
    overrides.findLast((override) => override.path.every((step, index) => step === path[index]))?.source ??
    fromFile?.locator(path);
  return { config: parseSettings(values, locator), values };
}

/**
 * Returns a warning for each unknown WRITEGATE_ environment variable. It is only a warning, because Kubernetes creates
 * such variables by itself for a service called writegate. The usual ones, such as WRITEGATE_SERVICE_HOST, get no
 * warning.
 */
export function variableWarnings(env: Environment): string[] {
  const expected = /^WRITEGATE_(CONFIG$|COMMAND$|SERVICE_|PORT(_\d|$))/;
  return Object.keys(env)
    .filter((name) => name.startsWith("WRITEGATE_") && !VARIABLES.has(name) && !expected.test(name))
    .map((name) => `${name} is not a setting, and is ignored`);
}

function fromVariables(env: Environment): Override[] {
  return [...VARIABLES].flatMap(([source, path]) => {
    const text = env[source]?.trim();
    return text ? { source, path, value: valueOfVariable(source, text) } : [];
  });
}

function valueOfVariable(name: string, text: string): unknown {
  const items = text.split(",").map((item) => item.trim());
  if (name === "WRITEGATE_ADMIN_TOKENS") {
    const pairs = items.map((item) => /^([^=]+?)\s*=(.*[^=].*)$/.exec(item)?.slice(1));
    const tokens = Object.fromEntries(pairs.filter((pair) => pair !== undefined));
    // If an item is not NAME=TOKEN, or repeats a name, the raw text is returned. The schema then rejects it, with a
    // message that does not show the tokens.
    return Object.keys(tokens).length === items.length ? tokens : text;
  }
  const isList = LISTS.includes(name) || (name === "WRITEGATE_TRUST_PROXY" && items.length > 1);
  return isList ? items : text;
}

function fromFlags(flags: Record<string, unknown>): Override[] {
  return Object.entries(flags)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ({
      source: `--${name}`,
      path: name === "protocol" ? ["defaults", name] : [name],
      value,
    }));
}
