import type { Guest, Identity } from "../../engine/write.ts";
import { digest } from "../../util/digest.ts";
import { isBrowser } from "../message/browser.ts";
import type { HeaderList } from "../message/header-list.ts";

/** The length of the hash of a guest's User-Agent. It is short, because it is stored with each of the guest's writes. */
const PROGRAM_LENGTH = 8;

/** Describes the client program of a caller without credentials. Returns undefined if the caller has credentials. */
export function guestOf({ anonymous }: Identity, headers: HeaderList): Guest | undefined {
  if (!anonymous) return undefined;
  const [agent = "", browses] = [headers.get("user-agent"), isBrowser(headers)];
  const program = agent || browses ? digest([agent, String(browses)]).slice(0, PROGRAM_LENGTH) : undefined;
  return { program, isBrowser: browses };
}
