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
/** Limits the tools that are read from one page of a list. Any further ones stay guarded. */
const MAX_TOOLS = 5000;

export interface ListedTool {
  readonly name: string;
  /** True if the tool has `readOnlyHint` or `idempotentHint`, and so needs no guard. */
  readonly marked: boolean;
  readonly readOnly: boolean;
  /** True if the tool has an output schema, so that clients reject a success without `structuredContent`. */
  readonly structured: boolean;
  /**
   * True if the tool's output schema may forbid extra members, so that the notice of a replay cannot be added there.
   */
  readonly closed: boolean;
  /** True if the tool has `openWorldHint: false`, so that another tool of its server may fix what made it fail. */
  readonly closedWorld: boolean;
  readonly parameters: Parameter | undefined;
}

/**
 * What `tools/list` said about a tool, as it is stored. Each listing gets a random `id`. When a caller sees the tool
 * with a hint, `Hints` saves for that caller the `id` of the latest listing without one. The hint counts for that
 * caller only until the tool is listed without it again.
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

/** What one gateway process remembers about hints, for use when the store fails. */
export interface HintMemory {
  /** The tools that were last seen with a hint, so that reads still pass while the store is down. */
  readonly lastMarked: Set<string>;
  /**
   * The tools that a list showed without a hint while the store failed to save that. This process guards them, even if
   * the store still has their old hint.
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
 * Stores what `tools/list` has said about one endpoint's tools, within one tenant. Each tool has its own entries, so
 * one page of a list, or a list that shows a caller only some tools, does not affect the other tools.
 *
 * A hint may be withdrawn, or shown only to some callers. So once anyone has seen a tool without a hint, the tool is
 * guarded for every caller, except those whose own list has shown it with a hint since.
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
    // If the store failed to save that a hint was withdrawn, this process remembers it. Otherwise the old hint would
    // stay in force.
    const key = digest(this.subject("unmarked", name));
    if (!marked && !saved && this.memory.unsaved.size < MAX_REMEMBERED) this.memory.unsaved.add(key);
    else if (saved) this.memory.unsaved.delete(key);
    if (unmarked) await notes.write(this.subject(this.ownKind, name), unmarked, LIFETIME);
  }

  /**
   * Returns what is known about a tool. A tool that no list has shown counts as having no hint. If the store fails, a
   * tool that this process last saw with a hint counts as read-only, and for any other this returns undefined.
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
