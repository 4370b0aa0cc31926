import type { Guest, Identity } from "../../engine/write.ts";
import { digest } from "../../util/digest.ts";
import { isBrowser } from "../message/browser.ts";
import type { HeaderList } from "../message/header-list.ts";

/** The hash is stored with each of a guest's writes, so it is short. */
const PROGRAM_LENGTH = 8;

/** Undefined for a caller that has credentials. */
export function guestOf({ anonymous }: Identity, headers: HeaderList): Guest | undefined {
  if (!anonymous) return undefined;
  const [agent = "", browses] = [headers.get("user-agent"), isBrowser(headers)];
  const program = agent || browses ? digest([agent, String(browses)]).slice(0, PROGRAM_LENGTH) : undefined;
  return { program, isBrowser: browses };
}
