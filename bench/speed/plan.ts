export interface Plan {
  readonly rounds: number;
  /** The length of one run under load. Shorter kinds of run take a fixed share of it. */
  readonly seconds: number;
  readonly contenders: readonly string[];
}
