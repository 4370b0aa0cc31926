import type { Mark } from "../../core/answered.ts";
import type { Policy } from "../../core/policy.ts";
import type { AttemptName } from "../protocol.ts";
import type { ToolFailure } from "./evidence.ts";

/** What MCP tells the gate of calls that are no longer being answered. */
export interface Ledger {
  mark(claim: string, policy: Policy, mark: Mark): void;
  failTask(attempt: AttemptName, failure: ToolFailure, policy: Policy): Promise<boolean>;
}
