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
  /** True if the tool has `openWorldHint: false`, meaning that it acts only within its own server. */
  readonly closedWorld: boolean;
  readonly parameters: Parameter | undefined;
}

/**
 * What one `tools/list` response said about a tool. Responses may disagree, so the store keeps up to two versions of
 * each tool: the latest with `readOnlyHint` or `idempotentHint` ("marked"), and the latest with neither ("unmarked").
 */
interface StoredTool extends Partial<ListedTool> {
  /** A random id that is new for each listing, even if the tool has not changed. */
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
   * The tools for which this process failed to store that they have no read-only or idempotent hint. The store may
   * still hold an old hint, so this process guards their calls whatever the store says.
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
 * Stores what `tools/list` has said about one endpoint's tools, within one tenant. Each tool is stored separately, so a
 * partial list, such as one page, does not affect the tools that it leaves out.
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
    const key = digest(this.subject("unmarked", name));
    // The server may stop listing a tool as read-only or idempotent. If that change cannot be saved, the store's
    // outdated hint would let the tool's calls skip the guard. So the change is kept in memory, in `unsaved`.
    if (!marked && !saved && this.memory.unsaved.size < MAX_REMEMBERED) this.memory.unsaved.add(key);
    else if (saved) this.memory.unsaved.delete(key);
    // The server has listed this tool to this caller with a hint such as `readOnlyHint`. An earlier `tools/list`
    // (`unmarked`) had no such hint, which keeps the tool guarded. Record that this caller's calls may ignore that
    // earlier list.
    if (unmarked) await notes.write(this.subject(this.ownKind, name), unmarked, LIFETIME);
  }

  /**
   * Returns what earlier `tools/list` responses said about a tool. A tool that was never listed counts as having no
   * hints. May return undefined if the store fails.
   */
  async of(name: string): Promise<ListedTool | undefined> {
    const [marked, unmarked] = await Promise.all([
      this.listing("marked", name),
      this.listing("unmarked", name),
    ]);
    // A server may withdraw a hint such as `readOnlyHint`, or show it only to some callers. So if Ann's `tools/list`
    // shows a tool without the hint, the gateway stops trusting the hint for everyone. It trusts the hint for Bob again
    // once Bob's own `tools/list` shows it.
    const overruled = marked && unmarked ? await this.listing(this.ownKind, name) : null;
    // If the store has failed, this process falls back on its own memory. A tool last seen as read-only or idempotent
    // is reported as read-only, so its calls are still let through.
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
      // A hint that has been withdrawn counts again only if this caller has seen it since the latest withdrawal. The
      // ids show this: `unmarked` is the latest withdrawal, and `overruled` is the last withdrawal after which this
      // caller saw the hint.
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
