import type { StoredWrite } from "../engine/rules/snapshot.ts";
import { decrypt } from "../secrets/cipher.ts";
import { NO_BYTES } from "../util/bytes.ts";

interface StoreKeys {
  readonly storeKey?: string;
  readonly formerStoreKeys: readonly string[];
}

/** A sealed answer does not name its key, so the present key is tried first, and then each former one. */
export function decryptWithStoreKeys(bytes: Uint8Array, keys: StoreKeys): Buffer | undefined {
  for (const key of [keys.storeKey, ...keys.formerStoreKeys]) {
    const plain = key === undefined ? undefined : decrypt(bytes, key);
    if (plain) return plain;
  }
  return undefined;
}

/** Whether a write's answer is sealed with a store key that these settings do not have. */
export function lacksStoreKey({ record, entry }: StoredWrite, keys: StoreKeys): boolean {
  const needsKey = "seal" in record && record.seal === "storeKey";
  return needsKey && decryptWithStoreKeys(entry.body ?? NO_BYTES, keys) === undefined;
}
