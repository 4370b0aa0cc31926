import { logStoreError, type Runtime } from "../engine/runtime.ts";
import type { WriteAdmin } from "../engine/write-admin.ts";
import type { RouteTrust, UnknownBacklog } from "./contract.ts";
import type { TrustAdmin } from "./trust.ts";

/**
 * The store queries behind `/readyz` and `/metrics`. Anyone can call those without a token, so concurrent requests
 * share one query.
 */
export class HealthChecks {
  readonly storeWorks: () => Promise<boolean>;
  /** Resolves to undefined while the store is down. */
  readonly countUnknown: () => Promise<UnknownBacklog | undefined>;
  /** Resolves to an empty list while the store is down. */
  readonly trust: () => Promise<RouteTrust[]>;

  constructor(writeAdmin: WriteAdmin, trustAdmin: TrustAdmin, runtime: Runtime) {
    this.trust = shared(() => trustAdmin.configured().catch((error) => logStoreError(runtime, error) ?? []));
    this.storeWorks = shared(() =>
      writeAdmin.check().then(
        () => true,
        (error) => logStoreError(runtime, error) ?? false,
      ),
    );
    this.countUnknown = shared(() =>
      writeAdmin.countUnknown().then(
        ({ unknown, oldestAge = 0 }) => ({ count: unknown, oldest_age_ms: Math.round(oldestAge) }),
        (error) => logStoreError(runtime, error),
      ),
    );
  }
}

function shared<T>(ask: () => Promise<T>): () => Promise<T> {
  let answer: Promise<T> | undefined;
  return () => {
    answer ??= ask().finally(() => {
      answer = undefined;
    });
    return answer;
  };
}
