/**
 * Text that is already safe HTML. Only the `html` template tag creates it. That tag inserts a Markup as it is and
 * escapes every other value, so text from a request cannot inject HTML into a page.
 */
class Markup {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

export type { Markup };

type Interpolated = Markup | string | number | false | readonly Interpolated[];

export function html(literals: TemplateStringsArray, ...contents: Interpolated[]): Markup {
  return new Markup(String.raw({ raw: literals }, ...contents.map(sourceOf)));
}

function sourceOf(content: Interpolated): string {
  if (content instanceof Markup) return content.source;
  if (typeof content === "object") return content.map(sourceOf).join("");
  if (content === false) return "";
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
