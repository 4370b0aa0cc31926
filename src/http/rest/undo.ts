import type { Policy } from "../../engine/policy.ts";
import type { Applied, WriteFacts } from "../../engine/record.ts";
import type { Snapshot } from "../../engine/rules/snapshot.ts";
import type { Undoing, UndoRules } from "../../engine/rules/undo.ts";
import { recordedUnder, undoingBy } from "../../engine/rules/undo.ts";
import type { Owner } from "../../engine/write.ts";
import type { Field, Lazy } from "../../flow/content.ts";
import { valueOfLazy } from "../../flow/content.ts";
import { plainText } from "../../json/text.ts";
import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import { digest } from "../../util/digest.ts";
import { wordsOf } from "../../util/words.ts";
import { addressOf, idInQuery, namesMemberOf, plainSegments, selectorsOf } from "./address.ts";
import { pays } from "./payment.ts";
import type { Verb } from "./verbs.ts";
import { oppositesOf, verbName } from "./verbs.ts";

// Says which requests undo a write in plain HTTP. Only a DELETE of the very record that the API made, or a route in
// `undoneBy`, is proof. Everything else is marked as a guess. The rules are in `spec/protocol.md`.

/** Each name costs a duplicate two reads of the store. */
const MAX_NAMES = 24;
const MAX_DEPTH = 16;
const MAX_NAME_LENGTH = 255;
/** A member whose number may be the name of what is made, and is no quantity. */
const REFERS = /^(labels?|tags?|version|)$/;
/** In a collection of people, a record goes by the id of its user. */
const PEOPLE = /^(member|membership|user|follower|following|assignee|participant|collaborator|watcher)s?$/;
const PERSON = /^(user|member)( ids?)?$/;

/** What the rules need of one request. */
export interface UndoSubject extends Owner {
  readonly operation: string;
  readonly resource: string;
  readonly policy: Policy;
  /** Only a POST has a verb. */
  readonly verb: Verb | undefined;
  /** The values in the body that may be names. They are asked for only when the request matches an applied write. */
  readonly fields: Lazy<readonly Field[]> | undefined;
  readonly hasBody?: boolean;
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
    if (operation === "DELETE") topics.push(deletion(tenant, caller, this.ownAddress()));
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
      const onPath = snapshot
        .indexed(pathIndexOf(tenant, resource))
        .filter(({ record }) => !nameTwoRecords(resource, record.resource))
        .map(undoingBy);
      onPath.push(...recordedUnder(pathTopic(tenant, resource), snapshot));
      found.push(...onPath.filter(({ contentKey }) => contentKey !== match.contentKey).map(asGuess));
    }
    for (const path of this.pathsMadeBy(match)) {
      // `DELETE /orders/41?item=3` leaves the order standing.
      const deletes = snapshot
        .indexed(pathIndexOf(tenant, path))
        .filter(({ record }) => this.removes(record) && selectorsOf(record.resource).length === 0);
      found.push(...deletes.map(undoingBy));
    }
    for (const topic of this.provenTopics(match)) found.push(...recordedUnder(topic, snapshot));
    for (const topic of this.guessedTopics(match)) found.push(...recordedUnder(topic, snapshot).map(asGuess));
    return found;
  }

  /** Anyone's DELETE of one of these paths undoes the match. */
  private pathsMadeBy({ created = [], id }: Applied): readonly string[] {
    const { operation, resource } = this.subject;
    return operation === "POST" && id ? [...created, childPath(resource, id)] : created;
  }

  /** The topics of the routes in `undoneBy`, and of its caller's DELETE of the record by its id, however that is spelled. */
  private provenTopics({ caller, id }: WriteFacts & Applied): string[] {
    const { tenant, operation, resource, undoneBy } = this.subject;
    const topics = undoneBy.map((name) => digest([tenant, caller, "route", name]));
    if (operation === "POST" && id)
      topics.push(deletion(tenant, caller, [...plainSegments(resource), plainText(id)]));
    return topics;
  }

  /** The topics of what else its caller may have done to undo the match. Their content is equal, so this request's body stands for its body. */
  private guessedTopics({ caller, id }: WriteFacts & Applied): string[] {
    const { tenant, operation, resource, verb } = this.subject;
    const fields = valueOfLazy(this.subject.fields ?? []);
    // Emptying a cart does not undo its checkout, and the answer may have been lost beyond the gateway.
    if (operation !== "POST" || pays(verb, fields)) return [];

    const path = plainSegments(resource);
    const above = Array.from({ length: Math.min(path.length, MAX_DEPTH) }, (_, depth) =>
      path.slice(0, depth + 1),
    );
    const below = namesIn(fields, path.at(-1) ?? "", id).map((name) => [...path, name]);
    const topics = [...above, ...below, addressOf(resource), this.ownAddress()].map((address) =>
      deletion(tenant, caller, address),
    );
    if (verb)
      for (const words of oppositesOf(verb))
        topics.push(digest([tenant, caller, "verb", verbName(verb, words)]));
    return topics;
  }

  /** A body selects as a query does, so `DELETE /reactions` with one undoes only a POST with the same values. */
  private ownAddress(): string[] {
    const { resource, hasBody, fields = [] } = this.subject;
    if (!hasBody) return addressOf(resource);
    const values = valueOfLazy(fields).map(({ name, value }) => `${name}=${value}`);
    return [...addressOf(resource), `#${JSON.stringify(values.sort())}`];
  }
}

function asGuess(undoing: Undoing): Undoing {
  return { ...undoing, guessed: true };
}

/** `/accounts?id=5` and `/accounts?id=6` have one path, and are two records. */
function nameTwoRecords(a: string, b: string): boolean {
  const [first, second] = [idInQuery(a), idInQuery(b)];
  return first !== undefined && second !== undefined && first !== second;
}

/** Where a POST to `resource` usually puts what it makes. `id` is JSON text. */
export function childPath(resource: string, id: string): string {
  // Only what would change the path's shape is escaped, because encodeURIComponent throws on a lone surrogate.
  return `${pathOf(resource)}/${plainText(id).replace(/[%/?]/g, encodeURIComponent)}`;
}

export function mayBeName({ name, value }: Field): boolean {
  return value !== "" && Math.max(name.length, value.length) <= MAX_NAME_LENGTH;
}

/** Returns the values by which the record that this body made may be called. Beside an id of the API's own, `quantity: 2` or `room_id: 7` is no name for it. */
function namesIn(fields: readonly Field[], collection: string, id: string | undefined): string[] {
  const refers = (name: string): boolean => {
    const words = wordsOf(name).join(" ");
    return (
      REFERS.test(words) || namesMemberOf(collection, name) || (PEOPLE.test(collection) && PERSON.test(words))
    );
  };
  const names = fields.filter(({ name, value }) => id === undefined || !/^\d+$/.test(value) || refers(name));
  return [...new Set(names.map(({ value }) => value))].slice(0, MAX_NAMES);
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

/** Spellings that an API is likely to take for one object share a record: `/a@b/` and `/a%40b`. */
function pathIndexOf(tenant: string, resource: string): string {
  return `p:${digest([tenant, ...plainSegments(resource)])}`;
}
