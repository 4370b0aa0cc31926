import { isRecord } from "../json/document.ts";
import { parsePointer } from "../key/pointer.ts";

/** What a tool's input schema says about one value. This shape is stored, so its member names must not change. */
export interface Parameter {
  /** Set if the schema limits which strings it accepts, so that the value is not free text. */
  readonly constrained?: true;
  readonly required?: true;
  /** Set if the schema accepts a number and no string, so that a number in quotes can only mean that number. */
  readonly numeric?: true;
  /** The default value, as JSON text. */
  readonly default?: string;
  /** The name of the `Mcp-Param-` header that must repeat the value over HTTP. */
  readonly header?: string;
  readonly members?: readonly (readonly [name: string, parameter: Parameter])[];
  /** For an array, the schema of its items. For an object, the schema of any member that is not listed in `members`. */
  readonly rest?: Parameter;
}

export const MAX_DEPTH = 8;
/**
 * A schema may refer to itself, so reading stops after this many subschemas, or at `MAX_DEPTH`. Values beyond that
 * point are treated as if they had no schema.
 */
const MAX_SCHEMAS = 2000;
const MAX_DEFAULT_LENGTH = 1000;
const CONSTRAINTS = ["enum", "const", "format", "pattern"];

type JsonSchema = Record<string, unknown>;

export function parametersOf(root: unknown): Parameter {
  let left = MAX_SCHEMAS;
  /** Returns a schema together with all those that it names in `$ref`, `anyOf`, `oneOf` and `allOf`. */
  const partsOf = (schema: unknown): JsonSchema[] => {
    if (!isRecord(schema) || left-- <= 0) return [];
    const inner = [schema.anyOf, schema.oneOf, schema.allOf].flat();
    return [schema, ...[targetOf(schema.$ref, root), ...inner].flatMap(partsOf)];
  };
  const parameterOf = (schemas: unknown[], depth: number, required = false): Parameter => {
    const parts = schemas.flatMap(partsOf);
    const all = (keyword: string): unknown[] =>
      parts.flatMap((part) => (keyword in part ? [part[keyword]] : []));
    const properties = depth < MAX_DEPTH ? all("properties").filter(isRecord) : [];
    const rest = depth < MAX_DEPTH ? [...all("items"), ...all("additionalProperties")].filter(isRecord) : [];
    const members = [...new Set(properties.flatMap(Object.keys))].map((name) => {
      const own = properties.map((each) => each[name]);
      return [name, parameterOf(own, depth + 1, all("required").flat().includes(name))] as const;
    });
    // The branches of a union may disagree, and then no value is known to be the default.
    const defaults = [...new Set(all("default").map((value) => JSON.stringify(value)))];
    const usual = defaults.length === 1 ? defaults[0] : undefined;
    const types = all("type").flat();
    const takesNumber = types.includes("number") || types.includes("integer");
    return {
      constrained: CONSTRAINTS.some((keyword) => all(keyword).length > 0) || undefined,
      required: required || undefined,
      numeric: (takesNumber && !types.includes("string")) || undefined,
      default: usual && usual.length <= MAX_DEFAULT_LENGTH ? usual : undefined,
      header: all("x-mcp-header").find((name) => typeof name === "string"),
      members: members.length > 0 ? members : undefined,
      rest: rest.length > 0 ? parameterOf(rest, depth + 1) : undefined,
    };
  };
  return parameterOf([root], 0);
}

export function memberOf(parent: Parameter | undefined, name: string): Parameter | undefined {
  return parent?.members?.find(([each]) => each === name)?.[1] ?? parent?.rest;
}

function targetOf(reference: unknown, root: unknown): unknown {
  if (typeof reference !== "string" || !/^#\/([^~]|~[01])*$/.test(reference)) return undefined;
  return parsePointer(reference.slice(1)).reduce(
    (parent, step) => (isRecord(parent) ? parent[step] : undefined),
    root,
  );
}
