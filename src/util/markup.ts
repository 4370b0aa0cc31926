/** Text that is already HTML. Only `html` makes it, so whatever else goes into a page is escaped. */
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
