import type { KeySettings } from "../../config/route.ts";
import { byIdAlone } from "../../config/route.ts";
import { unlessProblem } from "../../flow/content.ts";
import type { Log } from "../../journal/log.ts";
import { isJson } from "../../key/media-type.ts";
import type { Body } from "../body/body.ts";
import { type Request, SMALL_BODY } from "../channel.ts";
import { navigates } from "../message/browser.ts";
import { mayHaveRequestId } from "../message/request-id.ts";
import type { HttpOperation } from "../protocol.ts";
import { type Codec, type Identify, type Parsed, type Pass, type Protocol, refused } from "../protocol.ts";
import { PAGE_CODEC, REST_CODEC } from "./codec.ts";
import { MULTIPART, URL_ENCODED } from "./form.ts";
import { headRuleOf, inspectRest, routeUnder, unparsedRest } from "./inspect.ts";

/** Plain HTTP: the method and the URL say what is done, and the status says how it went. */
export class Rest implements Protocol {
  readonly onlyWrites = true;
  private readonly log: Log;

  constructor(log: Log) {
    this.log = log;
  }

  codecFor({ headers }: Request): Codec {
    return navigates(headers) ? PAGE_CODEC : REST_CODEC;
  }

  /**
   * Decides from the path and the headers whether a request can stream to the API unguarded, as a git operation does.
   * Returns undefined if the body must be read first.
   */
  parseHead(request: Request): Pass | undefined {
    const rule = headRuleOf(request);
    const { route, headers } = request;
    if (rule === undefined || rule === "query" || mayHaveRequestId(route, headers)) return undefined;
    const length = headers.get("content-length");
    const mayBeSmall =
      length === undefined ? route.spools : Number(length) <= Math.min(SMALL_BODY, route.maxBody);
    // The path suggests a search, but a search must be guarded if its body has payment fields. So a small body is
    // inspected first. A large body streams to the API unchecked.
    if (rule === "read" && mayBeSmall) return undefined;
    return { kind: "pass", rule, reads: rule === "read" };
  }

  async parse(request: Request, body: Body, identify: Identify): Promise<Parsed> {
    const found = await body.inspectAnySize(inspectRest, request, unparsedRest);
    const { rule, type, byFields } = found;
    const route = routeUnder(rule, request.route);
    let operation: HttpOperation = {
      name: request.method,
      route,
      rule,
      codec: this.codecFor(request),
      arguments: found.arguments,
    };
    try {
      const content = unlessProblem(found.content);
      // A read without a request id passes unguarded. Usually its body is not hashed, so `content` is undefined. The
      // second test covers a read whose body was too large to parse, because such a body is always hashed.
      if (content === undefined || (rule === "read" && content.requestId === undefined))
        return { kind: "pass", rule, reads: rule === "read" };
      const identity = await identify(request.route);
      if (route.bodyPointers.length > 0 && found.size > 0) this.checkPointers(route, type, byFields);
      // Anonymous callers are known only by their IP address. If two of them share one and each opens a cart with an
      // empty POST, the second would look like a retry. So under the `transparent` preset, an empty anonymous request
      // is matched by its request id only.
      if (route.preset === "transparent" && identity.anonymous && (content.form ?? content.print).blank)
        operation = { ...operation, route: byIdAlone(route) };
      return { kind: "write", operation, identity, content };
    } catch (error) {
      return refused(operation, error);
    }
  }

  private checkPointers(
    { name = "defaults", bodyPointers }: KeySettings,
    type: string,
    byFields: boolean,
  ): void {
    if (isJson(type)) return;
    const idle = byFields
      ? bodyPointers.filter((pointer) => !/^\/[^/]*(\/(\d+|\*|filename|type|sha256))*$/.test(pointer))
      : bodyPointers;
    if (idle.length === 0) return;
    const cause = byFields
      ? "a form, whose fields are flat: write /user[name] for the field user[name]"
      : `a body that is keyed as bytes, because it is ${type === URL_ENCODED || type === MULTIPART ? "a form under forms: bytes" : "neither JSON nor a form"}`;
    this.log.warnOnce(`${idle.join(", ")} of ${name} cannot apply to ${cause}`);
  }
}
