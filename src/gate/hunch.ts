/** After a request that met something, this many must meet nothing before the gate trusts its luck again. */
const CALM = 4;

/**
 * Whether the next request is likely to meet a stored write. Retries come in runs, and most writes are
 * new. A hunch only saves a round trip or wastes one: the store's revisions decide either way.
 */
export class Hunch {
  private doubt = 0;
  private meetings = 0;

  get expectsNothing(): boolean {
    return this.doubt === 0;
  }

  get expectsRetry(): boolean {
    return this.meetings >= CALM;
  }

  note(metSomething: boolean): void {
    this.doubt = metSomething ? CALM : Math.max(this.doubt - 1, 0);
    this.meetings = metSomething ? this.meetings + 1 : 0;
  }
}
