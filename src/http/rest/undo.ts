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

// This file decides whether a plain HTTP write has been undone, so that an equal request may be sent again.
// `spec/protocol.md` has the full rules.

/**
 * A value in a POST's body may name the new record, as `{"name": "b"}` names `/branches/b`. At most this many values
 * are checked for a later DELETE, because each check costs two store reads.
 */
const MAX_NAMES = 24;
const MAX_DEPTH = 16;
const MAX_NAME_LENGTH = 255;
/**
 * Matches the names of body fields whose numeric value may identify the created record. For example, `POST /releases`
 * with `{"version": 3}` may create `/releases/3`.
 */
const REFERS = /^(labels?|tags?|version|)$/;
/** Matches collections of people, in which a record is addressed by its user's id, as in `/members/7`. */
const PEOPLE = /^(member|membership|user|follower|following|assignee|participant|collaborator|watcher)s?$/;
const PERSON = /^(user|member)( ids?)?$/;

/** The facts about one request that the undo rules need. */
export interface UndoSubject extends Owner {
  readonly operation: string;
  readonly resource: string;
  readonly policy: Policy;
  /** The action that the end of the path names, such as `start` in `/jobs/7/start`. It is set only for a POST. */
  readonly verb: Verb | undefined;
  /** The values in the body that may name a record. They are computed lazily, because most requests never need them. */
  readonly fields: Lazy<readonly Field[]> | undefined;
  readonly hasBody?: boolean;
  /**
   * Strings that identify the writes which this request undoes, according to the `undoneBy` option. For example,
   * `DELETE /users/7/ban` may have a string here that identifies `POST /users/7/ban`.
   */
  readonly undoes: readonly string[];
  /**
   * Labels that link this request to the requests that can undo it, under the route's `undoneBy` option. A later
   * request from the same caller undoes this one if its `undoes` contains one of these labels.
   */
  readonly undoneBy: readonly string[];
}

/**
 * Finds out whether a REST write has been undone. For example, Ann creates a branch with a POST, deletes it, and sends
 * the POST again. The DELETE was stored under the topic "Ann deleted this branch", where the second POST finds it.
 */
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
   * Returns the topic for "this path was changed" if the answer shows that a POST updated an existing record. An
   * example is a `POST /users/7` that returns the id 7.
   */
  topicsOnceApplied(id: string | undefined): string[] {
    const { tenant, operation, resource, policy } = this.subject;
    const updates = operation === "POST" && policy.undoWindow > 0 && namesItself(resource, id);
    // Like a PATCH, a POST that updates a record may undo earlier writes to its path.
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
      // A DELETE does not count as an undo if its query selects only a part of the record. For example, `DELETE
      // /orders/41?item=3` deletes an item, not the order.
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
   * Returns the paths at which an applied write created something, such as `/orders/7` for a `POST /orders` that
   * returned the id 7. A DELETE of one of these paths, by any caller, undoes the write.
   */
  private pathsMadeBy({ created = [], id }: Applied): readonly string[] {
    const { operation, resource } = this.subject;
    return operation === "POST" && id ? [...created, childPath(resource, id)] : created;
  }

  /** Returns the topics of the requests that are certain to undo the given write. */
  private provenTopics({ caller, id }: WriteFacts & Applied): string[] {
    const { tenant, operation, resource, undoneBy } = this.subject;
    // A request that is listed in the route's `undoneBy` setting proves that the write was undone.
    const topics = undoneBy.map((name) => digest([tenant, caller, "route", name]));
    // A POST is also proven undone if the same caller deletes the record that it created, as with `DELETE /orders/5` or
    // `DELETE /orders?id=5`.
    if (operation === "POST" && id)
      topics.push(deletion(tenant, caller, [...plainSegments(resource), plainText(id)]));
    return topics;
  }

  /**
   * Returns the topics of the requests that may have undone the given earlier write. For example, a `stop` probably
   * undoes a `start`.
   */
  private guessedTopics({ caller, id }: WriteFacts & Applied): string[] {
    const { tenant, operation, resource, verb } = this.subject;
    // The earlier write's body is not stored, so the fields are read from the current request, which has the same
    // content.
    const fields = valueOfLazy(this.subject.fields ?? []);
    // A payment is never guessed to be undone. Suppose that a caller checks out, deletes its cart, and retries the
    // checkout. If the DELETE counted as an undo, the caller would pay twice.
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
   * Returns the path segments that identify what this request acts on. If it has a body, the body's values are added as
   * a last segment, so that a `DELETE /reactions` with `{"emoji": "x"}` undoes only a POST with the same values.
   */
  private ownAddress(): string[] {
    const { resource, hasBody, fields = [] } = this.subject;
    if (!hasBody) return addressOf(resource);
    const values = valueOfLazy(fields).map(({ name, value }) => `${name}=${value}`);
    return [...addressOf(resource), `#${JSON.stringify(values.sort())}`];
  }
}

/**
 * Marks an undo as a guess, as when `POST /unlock` seems to undo `POST /lock`. If the caller may have missed the answer
 * to `/lock`, the guess is ignored, and a second `/lock` counts as a retry.
 */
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
  // Only `%`, `/` and `?` are escaped, as they would change how the path is read. Passing the whole id to
  // encodeURIComponent would throw if the id held a lone surrogate.
  return `${pathOf(resource)}/${plainText(id).replace(/[%/?]/g, encodeURIComponent)}`;
}

export function mayBeName({ name, value }: Field): boolean {
  return value !== "" && Math.max(name.length, value.length) <= MAX_NAME_LENGTH;
}

/**
 * Returns the values in a POST's body that may be the name of the record that it created. For example, `POST /branches`
 * with `{"name": "b"}` may create `/branches/b`.
 */
function namesIn(fields: readonly Field[], collection: string, id: string | undefined): string[] {
  const refers = (name: string): boolean => {
    const words = wordsOf(name).join(" ");
    return (
      REFERS.test(words) || namesMemberOf(collection, name) || (PEOPLE.test(collection) && PERSON.test(words))
    );
  };
  // If the API gave the record an `id`, a number in the body is unlikely to be its name, except in a field such as
  // `version`. For example, `DELETE /orders/2` does not undo an order with `quantity: 2`.
  const names = fields.filter(({ name, value }) => id === undefined || !/^\d+$/.test(value) || refers(name));
  return [...new Set(names.map(({ value }) => value))].slice(0, MAX_NAMES);
}

/**
 * Returns true if the request's path ends in the id that the API answered with. The request then updated an existing
 * record instead of creating one. For example, Twilio answers `POST /Calls/CA1.json` with the id `CA1`.
 */
function namesItself(resource: string, id: string | undefined): boolean {
  if (id === undefined) return false;
  const name = plainText(id);
  if (!resource.includes(name) && !resource.includes("%")) return false;
  const last = decodeSegment(segmentsOf(resource).at(-1) ?? "");
  return last === name || last === `${name}.json`;
}

/**
 * Returns the topic for the event "this caller deleted the record at `address`". `address` holds decoded path segments.
 * They are joined with slashes, so that `/branches/fix%2Fa` and `/branches/fix/a` give the same topic.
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
