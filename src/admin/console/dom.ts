type ChildContent = Node | string | null | undefined | false;

/** Creates an element. String children become text nodes, so nothing on this page is ever parsed as markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: ChildContent[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter((child): child is Node | string => Boolean(child)));
  return made;
}

export function button(text: string, press: () => unknown, className = ""): HTMLElement {
  const made = Object.assign(element("button", className, text), { type: "button" });
  made.addEventListener("click", press);
  return made;
}

export function one<T extends HTMLElement = HTMLElement>(selector: string): T {
  return document.querySelector(selector) as T;
}

/**
 * Replaces an element's children, unless they are unchanged, so that a refresh does not clear a selection or a tooltip.
 */
export function fill(parent: HTMLElement, ...children: (Node | string)[]): void {
  const fresh = parent.cloneNode() as HTMLElement;
  fresh.append(...children.filter(Boolean));
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}

export function span(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

export function moment(time: string | number): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
}
