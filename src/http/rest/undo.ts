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
//
// A topic is a hash that stands for an event, such as "Ann deleted /branches/b". A write is recorded under its topics,
// and a request that matches an earlier write looks up the topics that would have undone that write.

/**
 * At most this many of a body's values are tried as the created record's name. Each costs two reads of the store on a
 * duplicate request.
 */
const MAX_NAMES = 24;
const MAX_DEPTH = 16;
const MAX_NAME_LENGTH = 255;
/** Matches fields in which a number may be the name of the created record rather than a quantity. */
const REFERS = /^(labels?|tags?|version|)$/;
/** Matches collections of people, in which a record is addressed by its user's id, as in `/members/7`. */
const PEOPLE = /^(member|membership|user|follower|following|assignee|participant|collaborator|watcher)s?$/;
const PERSON = /^(user|member)( ids?)?$/;

/** The facts about one request that the undo rules need. */
export interface UndoSubject extends Owner {
  readonly operation: string;
  readonly resource: string;
  readonly policy: Policy;
  /** Only a POST has a verb. */
  readonly verb: Verb | undefined;
  /** The values in the body that may name a record. They are computed lazily, because most requests never need them. */
  readonly fields: Lazy<readonly Field[]> | undefined;
  readonly hasBody?: boolean;
  /**
   * `undoes` lists the `undoneBy` entries, from all routes, that match this request. `undoneBy` lists the entries of
   * this request's own route, which say what undoes it.
   */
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

  /**
   * Returns an extra topic for a POST whose answer shows that it updated a record. Like a PATCH, such a POST may undo
   * earlier writes to the same path.
   */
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
      // A DELETE with a selecting query does not count, because `DELETE /orders/41?item=3` does not delete the order.
      const deletes = snapshot
        .indexed(pathIndexOf(tenant, path))
        .filter(({ record }) => this.removes(record) && selectorsOf(record.resource).length === 0);
      found.push(...deletes.map(undoingBy));
    }
    for (const topic of this.provenTopics(match)) found.push(...recordedUnder(topic, snapshot));
    for (const topic of this.guessedTopics(match)) found.push(...recordedUnder(topic, snapshot).map(asGuess));
    return found;
  }

  /**
   * Returns the paths of the record that the matched write created. A DELETE of one of them, by any caller, undoes that
   * write.
   */
  private pathsMadeBy({ created = [], id }: Applied): readonly string[] {
    const { operation, resource } = this.subject;
    return operation === "POST" && id ? [...created, childPath(resource, id)] : created;
  }

  /**
   * Returns the topics that prove that the matched write was undone: those of the routes in `undoneBy`, and that of a
   * DELETE of its record by the same caller, with the id in the path or in the query.
   */
  private provenTopics({ caller, id }: WriteFacts & Applied): string[] {
    const { tenant, operation, resource, undoneBy } = this.subject;
    const topics = undoneBy.map((name) => digest([tenant, caller, "route", name]));
    if (operation === "POST" && id)
      topics.push(deletion(tenant, caller, [...plainSegments(resource), plainText(id)]));
    return topics;
  }

  /**
   * Returns the topics of other requests by the same caller that may have undone the matched write. That write's body
   * is not stored, so this request's body, which has the same content, is used in its place.
   */
  private guessedTopics({ caller, id }: WriteFacts & Applied): string[] {
    const { tenant, operation, resource, verb } = this.subject;
    const fields = valueOfLazy(this.subject.fields ?? []);
    // A payment counts as undone only on proof, because a wrong guess would pay twice. Emptying a cart does not undo
    // its checkout, and the caller may be retrying because the answer was lost after it left the gateway.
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

  /**
   * Returns the address that this request acts on. A body's values are part of it, so a `DELETE /reactions` with a body
   * undoes only a POST with the same values.
   */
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

/** Returns true if two URLs name different records by their queries, as `/accounts?id=5` and `/accounts?id=6` do. */
function nameTwoRecords(a: string, b: string): boolean {
  const [first, second] = [idInQuery(a), idInQuery(b)];
  return first !== undefined && second !== undefined && first !== second;
}

/** Returns the path at which a POST to `resource` usually puts the record that it creates. `id` is JSON text. */
export function childPath(resource: string, id: string): string {
  // Only what would change the path's shape is escaped, because encodeURIComponent throws on a lone surrogate.
  return `${pathOf(resource)}/${plainText(id).replace(/[%/?]/g, encodeURIComponent)}`;
}

export function mayBeName({ name, value }: Field): boolean {
  return value !== "" && Math.max(name.length, value.length) <= MAX_NAME_LENGTH;
}

/**
 * Returns the body's values that may be the name of the record that it created. If the API gave the record an id,
 * numbers such as `quantity: 2` or `room_id: 7` are left out.
 */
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

/**
 * Returns true if the path ends in the id that the API answered with, which shows an update. For example, Twilio
 * answers `POST /Calls/CA1.json` with the id `CA1`.
 */
function namesItself(resource: string, id: string | undefined): boolean {
  if (id === undefined) return false;
  const name = plainText(id);
  if (!resource.includes(name) && !resource.includes("%")) return false;
  const last = decodeSegment(segmentsOf(resource).at(-1) ?? "");
  return last === name || last === `${name}.json`;
}

/**
 * Returns the topic of a caller's DELETE of an address. Escaped and plain slashes, as in a branch name, give the same
 * topic.
 */
function deletion(tenant: string, caller: string, address: readonly string[]): string {
  return digest([tenant, caller, "delete", address.join("/").normalize("NFC")]);
}

function pathTopic(tenant: string, resource: string): string {
  return digest([tenant, "", "path", ...plainSegments(resource)]);
}

/**
 * Returns the store key of the list of writes to a path. Spellings that an API is likely to treat alike, such as
 * `/a@b/` and `/a%40b`, get the same key.
 */
function pathIndexOf(tenant: string, resource: string): string {
  return `p:${digest([tenant, ...plainSegments(resource)])}`;
}
