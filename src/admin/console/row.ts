import { button, element } from "./dom.ts";

type Tone = "good" | "fault" | "doubt";

/** The row of a write or an incident, with the controls for ruling on it and the result of the ruling. */
export abstract class DecisionRow {
  readonly element: HTMLElement;
  /** A list sorts its rows by this time, the latest first. */
  readonly time: string;
  /**
   * Set if a ruling was sent but the gateway did not answer. Each refresh of the page then calls this function to find
   * out whether the ruling was recorded.
   */
  recheck: (() => Promise<void>) | undefined;
  private readonly controls: HTMLFieldSetElement;
  private readonly result = Object.assign(element("p", "result"), { role: "status" });

  constructor(time: string, cells: readonly HTMLElement[], controls: HTMLElement) {
    this.time = time;
    this.controls = element("fieldset", "", controls);
    this.element = element("li", "", ...cells, this.controls, this.result);
  }

  get hasResult(): boolean {
    return this.result.hasChildNodes();
  }

  get hasInput(): boolean {
    return !this.controls.hidden && Boolean(this.controls.querySelector<HTMLInputElement>("input.id")?.value);
  }

  get isOpen(): boolean {
    return !this.controls.hidden && !this.controls.disabled && this.controls.querySelector("button") !== null;
  }

  /**
   * Called when a refresh no longer lists the row's write or incident, for example because another operator has settled
   * it. The row hides its controls if nothing is left to decide.
   */
  abstract verify(): Promise<void>;

  get isInUse(): boolean {
    const { controls } = this;
    return (
      !controls.hidden && (controls.disabled || this.hasInput || controls.querySelector(":focus") !== null)
    );
  }

  /** Disables the controls while `carryOut` runs, so that the operator cannot make a second ruling meanwhile. */
  async decide(carryOut: () => Promise<void>): Promise<void> {
    this.recheck = undefined;
    this.controls.disabled = true;
    this.tell("doubt", "Recording…");
    await carryOut().finally(() => {
      this.controls.disabled = false;
    });
  }

  tell(tone: Tone, text: string): void {
    this.result.className = `result ${tone}`;
    if (this.result.textContent !== text) this.result.textContent = text;
  }

  finish(tone: Tone, text: string): void {
    this.tell(tone, text);
    this.close();
  }

  /** Hides the controls for good. The row keeps its result until the operator dismisses it. */
  protected close(): void {
    this.recheck = undefined;
    this.controls.hidden = true;
    const dismiss = (): unknown => this.element.dispatchEvent(new Event("dismiss", { bubbles: true }));
    this.result.append(" ", button("Dismiss", dismiss));
  }
}
