/** The store has failed, or has refused the gateway. */
export class StoreError extends Error {
  override readonly name = "StoreError";
}

/** Why a store that may not be upgraded was not opened. Upgrading it would stop the gateways that use it now. */
export const OLDER_FORMAT = "it has an earlier format, which the first gateway of this version upgrades";

/** Says why a store that is set up to lose writes is not used. `fix` has the lines that set it up properly. */
export function forgetful(cause: string, fix: string): string {
  return `${cause}, and a write that it forgets is made twice. ${fix}. For development, set storeMayForget: true (WRITEGATE_STORE_MAY_FORGET)`;
}
