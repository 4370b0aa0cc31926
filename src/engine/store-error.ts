/** The store has failed, or has refused the gateway. */
export class StoreError extends Error {
  override readonly name = "StoreError";
}

/** The reason given when a command may not upgrade an old store, because that would stop the gateways that use it now. */
export const OLDER_FORMAT = "it has an earlier format, which the first gateway of this version upgrades";

/** Returns the message that refuses a store whose settings may lose writes. `fix` says how to set it up properly. */
export function forgetful(cause: string, fix: string): string {
  return `${cause}, and a write that it forgets is made twice. ${fix}. For development, set storeMayForget: true (WRITEGATE_STORE_MAY_FORGET)`;
}
