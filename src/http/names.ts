import type { AnswerSettings } from "../config/route.ts";
import { idOf } from "../flow/result.ts";
import { lastSegmentOf } from "../key/path.ts";
import { maskCredentials } from "../secrets/mask.ts";
import type { AnswerReading } from "./protocol.ts";

/**
 * Returns the id and the location of the record that an answer has created. Operators see both, so neither is taken
 * from a path that holds a credential.
 */
export function namesIn(
  reading: AnswerReading,
  route: AnswerSettings,
): { id: string | undefined; location?: string } {
  const { location } = reading;
  const id = idOf(reading, route);
  if (location === undefined || maskCredentials(location, route.secrets) === location)
    return { id, location };
  return { id: id === JSON.stringify(lastSegmentOf(location)) ? undefined : id };
}
