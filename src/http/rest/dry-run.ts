import type { KeySettings, Route } from "../../config/route.ts";
import { resourceOf } from "../../flow/payload.ts";
import type { Rule } from "../../journal/line.ts";
import type { KeyInput } from "../../key/content-key.ts";
import { mediaType } from "../../key/media-type.ts";
import { verbOfRequest } from "../channel.ts";
import { HeaderList } from "../message/header-list.ts";
import { formIn, MULTIPART, URL_ENCODED } from "./form.ts";
import { inspectRest, matchedFieldsOf } from "./inspect.ts";

// Takes example requests that an operator has typed, and reads them as the gateway would. Nothing is sent or stored.

export interface TypedRequest extends Required<KeyInput> {
  readonly body: string;
}

/**
 * Returns the input from which the gateway would make each request's content key. If all the requests are forms that
 * the route compares by their fields, each body is replaced by its fields as JSON, and `areForms` is true.
 */
export async function keyInputsOf(
  requests: readonly TypedRequest[],
  route: KeySettings,
): Promise<{ inputs: KeyInput[]; areForms: boolean }> {
  const fields = await Promise.all(requests.map((request) => fieldsOf(request, route)));
  const areForms = !fields.includes(undefined);
  const inputs = requests.map((request, at) => ({
    ...request,
    resource: resourceOf(request.resource, route),
    ...(areForms && { body: fields[at], contentType: "application/json" }),
  }));
  return { inputs, areForms };
}

async function fieldsOf(
  { body, contentType }: TypedRequest,
  route: KeySettings,
): Promise<string | undefined> {
  const type = mediaType(contentType);
  if (route.forms !== "fields" || (type !== URL_ENCODED && type !== MULTIPART)) return undefined;
  const form = await formIn(Buffer.from(body), type, contentType);
  return form?.lossless ? matchedFieldsOf(form) : undefined;
}

/**
 * Returns the built-in rule (`read`, `query`, `git` or `credentials`) that the gateway would apply to this request, or
 * undefined if it would treat the request as an ordinary write.
 */
export async function ruleOf(typed: TypedRequest, route: Route): Promise<Rule | undefined> {
  const { operation: method, resource: target, contentType, body } = typed;
  const headers = new HeaderList(["Content-Type", contentType]);
  const verb = verbOfRequest(method, target, route);
  const request = { startedAt: 0, method, target, headers, route, verb, addresses: [], peer: "" };
  return (await inspectRest(request, Buffer.from(body))).rule;
}
