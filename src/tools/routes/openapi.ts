import { parseDocument } from "yaml";
import { isJson, mediaType } from "../../key/media-type.ts";
import { decodeSegment } from "../../key/path.ts";
import { POINTER_SYNTAX, parsePointer } from "../../key/pointer.ts";

/**
 * Any object in an OpenAPI document. Nothing is assumed about its members, because real documents are often invalid.
 */
export type OpenApiObject = Readonly<Record<string, unknown>>;

/** A write as the document describes it, in the same terms for OpenAPI 3 and Swagger 2. */
export interface OpenApiOperation {
  readonly method: string;
  /** The path as the document has it, with its `{parameters}` and without the base path. */
  readonly path: string;
  /** The URL of the operation's own server, if it overrides the document's. */
  readonly server: string | undefined;
  readonly operationId: string;
  readonly summary: string;
  readonly headers: readonly { name: string; required: boolean }[];
  readonly body: Schema;
  readonly statuses: readonly string[];
  /** The schema of the operation's first 2xx response that has a JSON body. */
  readonly answer: Schema;
}

export interface Schema {
  readonly properties: ReadonlyMap<string, unknown>;
  /** Every member name that the object may have: those in `properties`, and those in any `oneOf` or `anyOf` branch. */
  readonly possible: readonly string[];
  readonly required: readonly string[];
  /** True if the schema allows no members other than `properties`. */
  readonly closed: boolean;
}

/** Thrown if the document cannot be used. The message names the cause. */
export class OpenApiError extends Error {}

const WRITE_METHODS = ["post", "put", "patch", "delete"];

export class OpenApi {
  /**
   * The `$ref`s that could not be resolved, because they are broken or lead to another file. No file is ever fetched.
   */
  readonly unfollowed = new Set<string>();
  private readonly root: OpenApiObject;

  constructor(text: string) {
    this.root = partOf(parse(text));
    const version = String(this.root.openapi ?? this.root.swagger);
    if (!/^[23](\.|$)/.test(version))
      throw new OpenApiError("it is not OpenAPI 3 or Swagger 2: it has no openapi: 3.x or swagger: 2.0");
  }

  get title(): string {
    return textOf(partOf(this.root.info).title);
  }

  /** The first server's URL, which may be only a path. */
  get server(): string {
    const { servers, host, basePath, schemes } = this.root;
    const scheme = listOf(schemes).includes("http") && !listOf(schemes).includes("https") ? "http" : "https";
    return firstUrl(servers) ?? (textOf(host) && `${scheme}://${host}`) + textOf(basePath);
  }

  /** The places where the API takes an API key (`header`, `cookie` or `query`), each with the key's name. */
  get apiKeys(): { place: string; name: string }[] {
    const { components, securityDefinitions } = this.root;
    return Object.values(this.follow(partOf(components).securitySchemes ?? securityDefinitions))
      .map((scheme) => this.follow(scheme))
      .filter(({ type }) => type === "apiKey")
      .map((scheme) => ({ place: textOf(scheme.in), name: textOf(scheme.name) }));
  }

  get operations(): OpenApiOperation[] {
    return Object.entries(this.follow(this.root.paths))
      .filter(([path]) => !path.startsWith("x-"))
      .flatMap(([path, value]) => {
        const item = this.follow(value);
        const methods = Object.keys(item).filter((name) => WRITE_METHODS.includes(name.toLowerCase()));
        return methods.map((method) => this.operation(path, item, method));
      });
  }

  /** Reads the members of an object's schema, including those that come from `$ref` and `allOf`. */
  schema(value: unknown): Schema {
    const parts = this.partsOf(value, ["allOf"]);
    const alternatives = this.partsOf(value, ["allOf", "oneOf", "anyOf"]);
    return {
      properties: new Map(parts.flatMap((part) => Object.entries(partOf(part.properties)))),
      possible: alternatives.flatMap((part) => Object.keys(partOf(part.properties))),
      required: parts.flatMap((part) => listOf(part.required).map(textOf)),
      closed: parts.some(
        (part) => part.additionalProperties === false || part.unevaluatedProperties === false,
      ),
    };
  }

  /** Returns a schema and, recursively, the schemas that it names in `$ref` or lists under one of `keywords`. */
  private partsOf(value: unknown, keywords: readonly string[]): OpenApiObject[] {
    // A loop over a Set also visits the items that are added during the loop. The Set holds each schema only once, so
    // the loop ends even if the references form a cycle.
    const parts = new Set([partOf(value)]);
    for (const part of parts) {
      // Both the schema with the `$ref` and the schema that it points to are returned, because each may have keywords
      // of its own, such as `required`.
      if (typeof part.$ref === "string") parts.add(this.target(part.$ref));
      for (const inner of keywords.flatMap((keyword) => listOf(part[keyword]))) parts.add(partOf(inner));
    }
    return [...parts];
  }

  private operation(path: string, item: OpenApiObject, method: string): OpenApiOperation {
    const own = this.follow(item[method]);
    // If the operation and its path both declare a parameter with the same name and location, the operation's wins.
    const declared = [...listOf(item.parameters), ...listOf(own.parameters)].map((each) => this.follow(each));
    const parameters = [
      ...new Map(declared.map((each) => [`${each.in} ${each.name}`.toLowerCase(), each])).values(),
    ];
    const request = own.requestBody
      ? this.follow(own.requestBody)
      : parameters.find((each) => each.in === "body");
    const responses = partOf(own.responses);
    const answers = Object.keys(responses)
      .filter((status) => status.startsWith("2"))
      .map((status) => jsonSchemaIn(this.follow(responses[status])));
    return {
      method: method.toUpperCase(),
      path,
      server: firstUrl(own.servers) ?? firstUrl(item.servers),
      operationId: textOf(own.operationId),
      summary: textOf(own.summary),
      headers: parameters
        .filter((each) => each.in === "header")
        .map(({ name, required }) => ({ name: textOf(name), required: required === true })),
      body: this.schema(request && jsonSchemaIn(request)),
      statuses: Object.keys(responses),
      answer: this.schema(answers.find(Boolean)),
    };
  }

  private follow(value: unknown): OpenApiObject {
    const seen = new Set<string>();
    let part = partOf(value);
    while (typeof part.$ref === "string") {
      const reference = part.$ref;
      if (seen.has(reference)) this.unfollowed.add(reference);
      part = seen.has(reference) ? {} : this.target(reference);
      seen.add(reference);
    }
    return part;
  }

  private target(reference: string): OpenApiObject {
    const pointer = reference.startsWith("#") ? decodeSegment(reference.slice(1)) : "";
    const steps = POINTER_SYNTAX.test(pointer) ? parsePointer(pointer) : undefined;
    const target = steps?.reduce<unknown>((parent, step) => partOf(parent)[step], this.root);
    if (target === undefined) this.unfollowed.add(reference);
    return partOf(target);
  }
}

function parse(text: string): unknown {
  try {
    // The YAML parser could read JSON too, but JSON.parse is many times faster, and the largest documents are JSON.
    return JSON.parse(text);
  } catch {
    const document = parseDocument(text.replace(/\r\n?/g, "\n"), { merge: true, uniqueKeys: false });
    const [fault] = document.errors;
    if (fault) throw new OpenApiError(`it is neither JSON nor YAML: ${fault.message.replace(/:?\n.*/s, "")}`);
    try {
      return document.toJS({ maxAliasCount: 10_000 });
    } catch (error) {
      throw new OpenApiError((error as Error).message);
    }
  }
}

/** Returns the JSON schema of a request body or a response. Swagger 2 has `schema` where OpenAPI 3 has `content`. */
function jsonSchemaIn({ schema, content }: OpenApiObject): unknown {
  const json = Object.entries(partOf(content)).find(([type]) => type === "*/*" || isJson(mediaType(type)));
  return schema ?? partOf(json?.[1]).schema;
}

function firstUrl(servers: unknown): string | undefined {
  const { url, variables } = partOf(listOf(servers)[0]);
  if (typeof url !== "string") return undefined;
  return url.replace(
    /\{([^{}]*)\}/g,
    (whole, name: string) => textOf(partOf(partOf(variables)[name]).default) || whole,
  );
}

function partOf(value: unknown): OpenApiObject {
  return typeof value === "object" && value !== null ? (value as OpenApiObject) : {};
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function textOf(value: unknown): string {
  return typeof value === "string" || typeof value === "number" ? String(value).trim() : "";
}
