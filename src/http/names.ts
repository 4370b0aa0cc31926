import { idOf } from "../adapter/result.ts";
import type { Route } from "../config/routes.ts";
import { lastSegmentOf } from "../key/path.ts";
import { maskCredentials } from "../secrets/mask.ts";
import type { AnswerReading } from "./protocol.ts";

/** Returns the id and the location of what an answer has made. Operators see both, so neither comes from a path with a credential. */
export function namesIn(reading: AnswerReading, route: Route): { id: string | undefined; location?: string } {
  const { location } = reading;
  const id = idOf(reading, route);
  if (location === undefined || maskCredentials(location, route.secrets) === location)
    return { id, location };
  return { id: id === JSON.stringify(lastSegmentOf(location)) ? undefined : id };
}
