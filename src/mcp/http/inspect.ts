import type { Request } from "../../http/channel.ts";
import { plainBody } from "../../http/message/codings.ts";
import { mediaTypeOf } from "../../http/message/payload.ts";
import { requestIdOf } from "../../http/message/request-id.ts";
import { isJson } from "../../key/media-type.ts";
import type { Carriage, KnownOfCall, McpInspection } from "../inspect.ts";
import { inspectMessage } from "../inspect.ts";

export function inspectMcp(request: Request, raw: Uint8Array, known?: KnownOfCall): McpInspection {
  const { route, target, headers } = request;
  const carriage: Carriage = {
    route,
    target,
    isSentAsJson: isJson(mediaTypeOf(request)),
    requestIdOf: (own, payload, enclosed) => requestIdOf(own, headers, payload, enclosed),
  };
  return inspectMessage(carriage, plainBody(request, raw), known);
}
