import type { Field, Lazy } from "../../adapter/content.ts";
import { valueOfLazy } from "../../adapter/content.ts";
import type { Policy } from "../../engine/policy.ts";
import type { Applied, WriteFacts } from "../../engine/record.ts";
import type { Snapshot } from "../../engine/rules/snapshot.ts";
import type { Undoing, UndoRules } from "../../engine/rules/undo.ts";
import { recordedUnder, undoingBy } from "../../engine/rules/undo.ts";
import type { Owner } from "../../engine/write.ts";
import { plainText } from "../../json/text.ts";
import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import { digest } from "../../util/digest.ts";
import { wordsOf } from "../../util/words.ts";
import type { Verb } from "./verbs.ts";
import { oppositesOf, verbName } from "./verbs.ts";

// What undoes what in plain HTTP. The rules are in `spec/protocol.md`.

/** Each costs a duplicate two reads. */
const MAX_NAMES = 24;
const MAX_DEPTH = 16;
const MAX_NAME_LENGTH = 255;
/** A member whose number refers to something, and is no quantity. */
const REFERS = /^(ids?|number|user|member|labels?|tags?|name|key|version)$/;

/** What the rules need of one request. */
export interface UndoSubject extends Owner {
  readonly operation: string;
  readonly resource: string;
  readonly policy: Policy;
  /** Only a POST has one. */
  readonly verb: Verb | undefined;
  /** The values in the body that may be names. They are asked for only when the request matches an applied write. */
  readonly fields: Lazy<readonly Field[]> | undefined;
  /** Names for the entries of `undoneBy` that this request matches, and for those of its own route. */
  readonly undoes: readonly string[];
  readonly undoneBy: readonly string[];
}

export class RestUndo implements UndoRules {
  readonly targetIndex: string | undefined;
  private readonly subject: UndoSubject;

  constructor(subject: UndoSubject) {
    this.subject = subject;
    const { tenant, resource, policy } = subject;
    this.targetIndex =
      policy.changesTarget && policy.undoWindow > 0 ? pathIndexOf(tenant, resource) : undefined;
  }

  topics(crowded: boolean): string[] {
    const { tenant, caller, operation, resource, policy, undoes, verb } = this.subject;
    if (policy.undoWindow === 0) return [];
    const topics = undoes.map((name) => digest([tenant, caller, "route", name]));
    if (crowded) topics.push(pathTopic(tenant, resource));
    if (operation === "DELETE") topics.push(deletion(tenant, caller, addressOf(resource)));
    if (verb?.mayBeOpposite) topics.push(digest([tenant, caller, "verb", verbName(verb)]));
    return topics;
  }

  /** Only its answer shows that a POST is an update. It then undoes what a PATCH would. */
  topicsOnceApplied(id: string | undefined): string[] {
    const { tenant, operation, resource, policy } = this.subject;
    const updates = operation === "POST" && policy.undoWindow > 0 && namesItself(resource, id);
    return updates ? [pathTopic(tenant, resource)] : [];
  }

  removes({ operation }: WriteFacts): boolean {
    return operation === "DELETE";
  }

  undoingsOf(match: WriteFacts & Applied, snapshot: Snapshot): Undoing[] {
    const { tenant, resource, policy } = this.subject;
    const found: Undoing[] = [];
    if (policy.changesTarget || namesItself(resource, match.id)) {
      const onPath = snapshot.indexed(pathIndexOf(tenant, resource)).map(undoingBy);
      onPath.push(...recordedUnder(pathTopic(tenant, resource), snapshot));
      found.push(...onPath.filter(({ contentKey }) => contentKey !== match.contentKey));
    }
    for (const path of this.pathsMadeBy(match)) {
      const deletes = snapshot
        .indexed(pathIndexOf(tenant, path))
        .filter(({ record }) => this.removes(record));
      found.push(...deletes.map(undoingBy));
    }
    for (const topic of this.topicsThatUndo(match)) found.push(...recordedUnder(topic, snapshot));
    return found;
  }

  /** Anyone's DELETE of one of these paths undoes the match. */
  private pathsMadeBy({ created = [], id }: Applied): readonly string[] {
    const { operation, resource } = this.subject;
    return operation === "POST" && id ? [...created, childPath(resource, id)] : created;
  }

  /** What its own caller may have done to undo the match. Their content is equal, so this request speaks for its body. */
  private topicsThatUndo({ caller, id }: WriteFacts & Applied): string[] {
    const { tenant, operation, resource, verb, fields = [], undoneBy } = this.subject;
    const topics = undoneBy.map((name) => digest([tenant, caller, "route", name]));
    if (operation !== "POST") return topics;

    const path = plainSegments(resource);
    const above = Array.from({ length: Math.min(path.length, MAX_DEPTH) + 1 }, (_, depth) =>
      path.slice(0, depth),
    );
    const below = namesIn(valueOfLazy(fields), id).map((name) => [...path, name]);
    for (const address of [...above, ...below, addressOf(resource)])
      topics.push(deletion(tenant, caller, address));
    if (verb)
      for (const words of oppositesOf(verb))
        topics.push(digest([tenant, caller, "verb", verbName(verb, words)]));
    return topics;
  }
}

/** Where a POST to `resource` usually puts what it makes. `id` is JSON text. */
export function childPath(resource: string, id: string): string {
  // Only what would change the path's shape is escaped, because encodeURIComponent throws on a lone surrogate.
  return `${pathOf(resource)}/${plainText(id).replace(/[%/?]/g, encodeURIComponent)}`;
}

export function mayBeName({ name, value }: Field): boolean {
  return value !== "" && Math.max(name.length, value.length) <= MAX_NAME_LENGTH;
}

/** What a record that this body made may be called. Beside an id of the API's own, `quantity: 2` is no name for it. */
function namesIn(fields: readonly Field[], id: string | undefined): string[] {
  const mayName = ({ name, value }: Field): boolean =>
    id === undefined || !/^\d+$/.test(value) || REFERS.test(wordsOf(name).at(-1) ?? "id");
  const names = fields.filter(mayName).map(({ value }) => value);
  return [...new Set(id === undefined ? names : [plainText(id), ...names])].slice(0, MAX_NAMES);
}

/** Twilio answers `POST /Calls/CA1.json` with the id `CA1`. */
function namesItself(resource: string, id: string | undefined): boolean {
  if (id === undefined) return false;
  const name = plainText(id);
  if (!resource.includes(name) && !resource.includes("%")) return false;
  const last = decodeSegment(segmentsOf(resource).at(-1) ?? "");
  return last === name || last === `${name}.json`;
}

/** Slashes may be escaped or not, as in a branch's name. */
function deletion(tenant: string, caller: string, address: readonly string[]): string {
  return digest([tenant, caller, "delete", address.join("/").normalize("NFC")]);
}

function pathTopic(tenant: string, resource: string): string {
  return digest([tenant, "", "path", ...plainSegments(resource)]);
}

/** `/items?id=5` is one item, as `/items/5` is, and not all of them. */
function addressOf(resource: string): string[] {
  const id = /[?&]id=([^&]+)/.exec(resource.slice(pathOf(resource).length))?.[1];
  return id === undefined ? plainSegments(resource) : [...plainSegments(resource), decodeSegment(id)];
}

function plainSegments(resource: string): string[] {
  return segmentsOf(resource).filter(Boolean).map(decodeSegment);
}

/** Spellings that an API is likely to take for one object share a record: `/a@b/` and `/a%40b`. */
function pathIndexOf(tenant: string, resource: string): string {
  return `p:${digest([tenant, ...plainSegments(resource)])}`;
}
