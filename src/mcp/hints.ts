import { randomUUID } from "node:crypto";
import type { Notes } from "../engine/notes.ts";
import type { Ms } from "../engine/policy.ts";
import type { Identity } from "../engine/write.ts";
import { isRecord } from "../json/document.ts";
import { digest } from "../util/digest.ts";
import { type Parameter, parametersOf } from "./schema.ts";

/**
 * How long the store keeps a tool's hints, such as `readOnlyHint`, after the last `tools/list` that showed the tool.
 */
const LIFETIME: Ms = 30 * 86_400_000;

const MAX_REMEMBERED = 100_000;
/** At most this many tools are read from one `tools/list` page. The hints of any further tools are not stored. */
const MAX_TOOLS = 5000;

export interface ListedTool {
  readonly name: string;
  /** True if the tool has `readOnlyHint` or `idempotentHint`, and so needs no guard. */
  readonly marked: boolean;
  readonly readOnly: boolean;
  /** True if the tool has an output schema, so that clients reject a success without `structuredContent`. */
  readonly structured: boolean;
  /**
   * True if the tool's output schema may forbid extra members. A replay then cannot add its `writegate_notice` member
   * to `structuredContent`, because the client might reject the result.
   */
  readonly closed: boolean;
  /**
   * True if the tool has `openWorldHint: false`, meaning that it acts only within its own server. If the tool fails,
   * the cause lies in that server too, and another of the server's tools may fix it. For example, `write_file` fails
   * because a folder is missing. Once `create_directory` has succeeded, the gateway lets the failed call run again (see
   * `LocalFailures`).
   */
  readonly closedWorld: boolean;
  readonly parameters: Parameter | undefined;
}

/**
 * A stored copy of what one `tools/list` response said about a tool. The store keeps up to two copies per tool: the
 * latest "marked" copy, which has `readOnlyHint` or `idempotentHint`, and the latest "unmarked" copy, which has
 * neither. Each copy gets a new random `id`.
 *
 * If both copies exist, a caller's calls skip the guard only if that caller saw the hint after the unmarked copy was
 * stored. To track this, the gateway saves the unmarked copy's `id` for each caller that sees the hint. A later listing
 * without the hint changes that `id`. The saved ids then no longer match, so those callers are guarded again.
 */
interface StoredTool extends Partial<ListedTool> {
  readonly id: string;
}

const MAY_FORBID = [
  "unevaluatedProperties",
  "propertyNames",
  "maxProperties",
  "$ref",
  "allOf",
  "anyOf",
  "oneOf",
];

function isClosed(schema: unknown): boolean {
  if (!isRecord(schema)) return false;
  const { additionalProperties: more = true } = schema;
  return (more !== true && JSON.stringify(more) !== "{}") || MAY_FORBID.some((keyword) => keyword in schema);
}

/**
 * What one gateway process remembers about which tools have `readOnlyHint` or `idempotentHint`. It is used when the
 * store fails.
 */
export interface HintMemory {
  /**
   * The tools that had `readOnlyHint` or `idempotentHint` when this process last saw them. While the store is down,
   * this set decides which calls pass unguarded.
   */
  readonly lastMarked: Set<string>;
  /**
   * The tools for which the store may hold an outdated hint. A tool is added when `tools/list` shows it without a
   * read-only or idempotent hint, and saving that fact in the store fails. This process guards calls to these tools,
   * whatever hint the store has for them.
   */
  readonly unsaved: Set<string>;
}

export function toolsIn(list: unknown): ListedTool[] {
  return (Array.isArray(list) ? list.slice(0, MAX_TOOLS) : [])
    .filter(isRecord)
    .flatMap(({ name, annotations, inputSchema, outputSchema }) => {
      const { readOnlyHint, idempotentHint, openWorldHint } = isRecord(annotations) ? annotations : {};
      const marked = readOnlyHint === true || idempotentHint === true;
      return typeof name === "string"
        ? {
            name,
            marked,
            readOnly: readOnlyHint === true,
            structured: outputSchema != null,
            closed: isClosed(outputSchema),
            closedWorld: openWorldHint === false,
            parameters: parametersOf(inputSchema),
          }
        : [];
    });
}

/**
 * Stores what `tools/list` has said about one endpoint's tools, within one tenant. A "hint" here is `readOnlyHint` or
 * `idempotentHint`, either of which exempts a tool from guarding. Each tool is stored separately, so a partial list,
 * such as one page, does not affect the tools that it leaves out.
 *
 * A server may withdraw a hint, or show it only to some callers. So if Ann's list shows a tool without a hint, the tool
 * becomes guarded for every caller. If Bob then lists the tools and does get the hint, the tool is exempt again, but
 * only for Bob.
 */
export class Hints {
  private readonly notes: Notes;
  private readonly endpoint: readonly string[];
  private readonly ownKind: string;
  private readonly memory: HintMemory;

  constructor(notes: Notes, memory: HintMemory, resource: string, { tenant, caller }: Identity) {
    this.notes = notes;
    this.endpoint = [tenant, resource];
    this.ownKind = `marked for ${caller}`;
    this.memory = memory;
  }

  async learn(tool: ListedTool): Promise<void> {
    const { notes } = this;
    const { name, marked, ...facts } = tool;
    this.remember(tool);
    const listing: StoredTool = { id: randomUUID(), ...facts };
    const [unmarked, saved] = await Promise.all([
      marked ? this.listing("unmarked", name) : undefined,
      notes.write(this.subject(marked ? "marked" : "unmarked", name), listing, LIFETIME),
    ]);
    // Suppose that the server no longer marks this tool as read-only or idempotent, and the store has just failed to
    // save that change. The store may still hold an older listing with the hint, which would let the tool's calls
    // through unguarded. So this process notes the tool in `unsaved`, and guards it anyway.
    const key = digest(this.subject("unmarked", name));
    if (!marked && !saved && this.memory.unsaved.size < MAX_REMEMBERED) this.memory.unsaved.add(key);
    else if (saved) this.memory.unsaved.delete(key);
    if (unmarked) await notes.write(this.subject(this.ownKind, name), unmarked, LIFETIME);
  }

  /**
   * Returns what is known about a tool from earlier `tools/list` responses. A tool that was never listed is treated as
   * having neither `readOnlyHint` nor `idempotentHint`.
   *
   * If the store fails, this normally returns undefined. The exception is a tool that had one of those two hints when
   * this process last saw it. That tool is reported as read-only, so that its calls still pass.
   */
  async of(name: string): Promise<ListedTool | undefined> {
    const [marked, unmarked] = await Promise.all([
      this.listing("marked", name),
      this.listing("unmarked", name),
    ]);
    const overruled = marked && unmarked ? await this.listing(this.ownKind, name) : null;
    if (marked === undefined || unmarked === undefined || overruled === undefined)
      return this.memory.lastMarked.has(this.localKey(name))
        ? {
            name,
            marked: true,
            readOnly: true,
            structured: false,
            closed: false,
            closedWorld: false,
            parameters: undefined,
          }
        : undefined;
    return this.remember({
      name,
      marked:
        marked !== null && (unmarked === null || overruled?.id === unmarked.id) && !this.isUnsaved(name),
      readOnly: marked !== null && marked.readOnly !== false,
      closed: [marked, unmarked].some((listing) => listing?.closed ?? listing?.structured),
      structured: marked?.structured === true || unmarked?.structured === true,
      closedWorld: (unmarked ?? marked)?.closedWorld === true,
      parameters: (unmarked ?? marked)?.parameters,
    });
  }

  private remember(tool: ListedTool): ListedTool {
    const { lastMarked } = this.memory;
    if (lastMarked.size >= MAX_REMEMBERED) lastMarked.clear();
    if (tool.marked) lastMarked.add(this.localKey(tool.name));
    else lastMarked.delete(this.localKey(tool.name));
    return tool;
  }

  private isUnsaved(name: string): boolean {
    const { unsaved } = this.memory;
    return unsaved.size > 0 && unsaved.has(digest(this.subject("unmarked", name)));
  }

  private localKey(name: string): string {
    return digest(this.subject(this.ownKind, name));
  }

  /** Reads a tool's stored entry. Returns null if there is none, and undefined if the store fails. */
  private async listing(kind: string, name: string): Promise<StoredTool | null | undefined> {
    const note = await this.notes.read(this.subject(kind, name));
    return note && ((note.value as StoredTool | undefined) ?? null);
  }

  private subject(kind: string, name: string): string[] {
    return ["tool", kind, name, ...this.endpoint];
  }
}
