import type { StoredWrite } from "../engine/rules/snapshot.ts";
import type { Store } from "../engine/store.ts";
import { decrypt } from "../secrets/cipher.ts";
import { NO_BYTES } from "../util/bytes.ts";
import { SettingsError } from "./parse.ts";

interface StoreKeys {
  readonly storeKey?: string;
  readonly formerStoreKeys: readonly string[];
}

/**
 * An encrypted answer does not say which key encrypted it, so the present key is tried first, and then each former one.
 */
export function decryptWithStoreKeys(bytes: Uint8Array, keys: StoreKeys): Buffer | undefined {
  for (const key of keysIn(keys)) {
    const plain = decrypt(bytes, key);
    if (plain) return plain;
  }
  return undefined;
}

/**
 * Whether a write's answer is encrypted with a store key that these settings do not have, so that it cannot be
 * replayed.
 */
export function lacksStoreKey({ record, entry }: StoredWrite, keys: StoreKeys): boolean {
  const needsKey = "seal" in record && record.seal === "storeKey";
  return needsKey && decryptWithStoreKeys(entry.body ?? NO_BYTES, keys) === undefined;
}

/** How many of the latest writes `checkStoreKeys` examines. The limit keeps a check or a reload quick. */
const ANSWERS_TRIED = 1000;

/**
 * Checks that the latest stored answers can still be decrypted. Throws a SettingsError if one was encrypted with a
 * `storeKey` that is not among `keys`.
 */
export async function checkStoreKeys(store: Pick<Store, "list">, keys: StoreKeys): Promise<void> {
  const { writes } = await store.list({ limit: ANSWERS_TRIED });
  const closed = writes.filter((write) => lacksStoreKey(write, keys)).length;
  if (closed > 0)
    throw new SettingsError(
      `the answers to ${closed} of the latest ${writes.length} writes are sealed with a storeKey that these settings ` +
        "do not have, so their retries would get no replay. Put that key in formerStoreKeys",
    );
}

/** Whether `after` lacks a key that `before` has. */
export function dropsKey(before: StoreKeys, after: StoreKeys): boolean {
  return keysIn(before).some((key) => !keysIn(after).includes(key));
}

function keysIn({ storeKey, formerStoreKeys }: StoreKeys): readonly string[] {
  return storeKey === undefined ? formerStoreKeys : [storeKey, ...formerStoreKeys];
}
