/**
 * The store has failed, or the gateway cannot use it, for example because it is full or is set up in a way that can
 * lose data.
 */
export class StoreError extends Error {
  override readonly name = "StoreError";
}

/**
 * The reason that a CLI command gives for not opening a store of an older format. The command does not upgrade the
 * store itself, because that would stop the older gateways that are still using it.
 */
export const OLDER_FORMAT = "it has an earlier format, which the first gateway of this version upgrades";

/**
 * Returns the error message for a store that is configured in a way that can lose data. `cause` names the problem, and
 * `fix` says how to correct it.
 */
export function forgetful(cause: string, fix: string): string {
  return `${cause}, and a write that it forgets is made twice. ${fix}. For development, set storeMayForget: true (WRITEGATE_STORE_MAY_FORGET)`;
}
