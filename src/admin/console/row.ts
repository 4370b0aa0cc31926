import { element } from "./dom.ts";

type Tone = "good" | "fault" | "doubt";

/** One item of a list, with the result of what was decided about it. */
export class Row {
  readonly element: HTMLElement;
  /** Rows are in the order of these, the latest first. */
  readonly time: string;
  /** Set while the result is in doubt. It is called at each refresh. */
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
    return !this.controls.hidden && Boolean(this.controls.querySelector("input")?.value);
  }

  get isOpen(): boolean {
    return !this.controls.hidden && !this.controls.disabled && this.controls.querySelector("button") !== null;
  }

  /** Its item is no longer listed, so it finds out whether anything is left to decide. */
  async verify(): Promise<void> {
    // Only a write's row has input that keeps it on the page.
  }

  get isInUse(): boolean {
    const { controls } = this;
    return (
      !controls.hidden && (controls.disabled || this.hasInput || controls.querySelector(":focus") !== null)
    );
  }

  /** Allows no second decision while this one is under way. */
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

  /** Nothing more can be decided here. The row stays until it has been read. */
  finish(tone: Tone, text: string): void {
    this.recheck = undefined;
    this.controls.hidden = true;
    this.tell(tone, `${text} `);
    const dismiss = this.result.appendChild(element("button", "", "Dismiss"));
    dismiss.addEventListener("click", () =>
      this.element.dispatchEvent(new Event("dismiss", { bubbles: true })),
    );
  }
}
