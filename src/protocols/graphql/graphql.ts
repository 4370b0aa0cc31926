import { byIdAlone } from "../../config/routes.ts";
import type { Request } from "../../message/channel.ts";
import { mayHaveRequestId } from "../../message/request-id.ts";
import { type Body, unlessRefused } from "../inspect/content.ts";
import {
  type Cache,
  type Codec,
  type Identify,
  type Operation,
  PASS,
  PASS_AS_READ,
  type Parsed,
  type Protocol,
  refused,
} from "../protocol.ts";
import { graphqlCodec } from "./codec.ts";
import { inspectGraphql, unparsedGraphql } from "./inspect.ts";
import { PersistedQueries } from "./persisted.ts";

/** GraphQL over HTTP: a mutation is a write, and queries and subscriptions pass. */
export class Graphql implements Protocol {
  readonly onlyWrites = false;
  private readonly persisted: PersistedQueries;

  constructor(cache: Cache) {
    this.persisted = new PersistedQueries(cache);
  }

  codecFor(request: Request): Codec {
    return graphqlCodec(request, "unread");
  }

  async parse(request: Request, body: Body, identify: Identify): Promise<Parsed> {
    const { route, headers } = request;
    const found = await body.inspectAnySize(inspectGraphql, request, unparsedGraphql);
    const kind = found.persisted ? await this.persisted.kindOf(found.persisted, found.kind) : found.kind;
    if (kind === undefined) return PASS_AS_READ;

    const { name, matchedBy, doubtful, hasArguments } = kind;
    const operation: Operation = {
      name,
      route: matchedBy === "id" ? byIdAlone(route) : route,
      codec: graphqlCodec(request, found.batchLength || "single"),
      arguments: found.arguments,
    };
    try {
      const content = unlessRefused(found.content);
      if (content === undefined || (doubtful && content.requestId === undefined)) return PASS;
      return {
        kind: "write",
        operation,
        identity: await identify(route),
        content: hasArguments ? { ...content, print: { ...content.print, blank: false } } : content,
        idIsNewKind: !mayHaveRequestId(route, headers, "usual") && typeof route.requestIdFrom !== "string",
        action: name,
        // A mutation may come again as a hash, as text or in a batch, and only its request id shows that.
        idSpansActions: true,
      };
    } catch (error) {
      return refused(operation, error);
    }
  }
}
