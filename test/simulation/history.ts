/** What happened in a run, as one would see it from outside the gateways. */
export class History {
  requests = [];
  commits = [];
  answers = [];
  /** When each gateway was dead, paused or let down by the store. */
  troubles = [];
  dead = [];
  /** When a failover last lost changes. No gateway was told that a claim or an outcome among them was stored. */
  rolledBackAt = 0;

  constructor(scheduler) {
    this.scheduler = scheduler;
  }

  asked(request) {
    this.requests.push(request);
  }

  arrived(request, gateway) {
    Object.assign(request, { gateway, arrivedAt: this.scheduler.now });
    this.scheduler.note(`${gateway} gets ${request.name}${request.saysRetry ? ", marked as a retry" : ""}`);
  }

  reachedApi(request, sentAs, refused) {
    Object.assign(request, { reachedApiAt: this.scheduler.now, sentAs, refused });
    this.scheduler.note(`API ${refused ? "refuses" : "gets"} ${request.name}`);
  }

  committed(request, id) {
    this.commits.push({ request, job: request.job, id, disclosed: false });
    this.scheduler.note(`API commits ${request.name} as ${id}`);
  }

  /** The API has said that it made this commit: to a gateway, a probe or an operator. */
  disclosed(id) {
    this.commit(id).disclosed = true;
  }

  /** `delivered`: it went out to a caller who was still connected and had not cancelled. */
  answered(request, { verdict, id }, delivered) {
    Object.assign(request, { endedAt: this.scheduler.now, verdict });
    this.answers.push({ request, verdict, id, delivered, at: this.scheduler.now });
    this.scheduler.note(`${request.name} is ${delivered ? "" : "not "}told ${verdict} ${id ?? ""}`);
  }

  troubled(gateway, until = this.scheduler.now) {
    this.troubles.push({ gateway, from: this.scheduler.now, until });
  }

  rolledBack(from) {
    this.rolledBackAt = this.scheduler.now;
    this.troubles.push({ from, until: this.scheduler.now });
  }

  crashed(gateway) {
    this.dead.push(gateway);
    this.troubled(gateway, Infinity);
  }

  commit(id) {
    return this.commits.find((commit) => commit.id === id);
  }

  answersAbout({ id }) {
    return this.answers.filter((answer) => answer.id === id);
  }

  wasTroubled(gateway, from, until) {
    return this.troubles.some(
      (each) => (each.gateway ?? gateway) === gateway && each.from <= until && each.until >= from,
    );
  }

  /** Whether a fault met the request's gateway while it had the request. */
  metTrouble({ gateway, arrivedAt, endedAt = Infinity }) {
    return this.wasTroubled(gateway, arrivedAt, endedAt);
  }

  /** The first moment by which the store surely knew of this commit. Infinity if there is none. */
  storedBy(commit) {
    const shows = ({ verdict, request }) =>
      request.arrivedAt > this.rolledBackAt && (verdict !== "applied" || !this.metTrouble(request));
    return this.answersAbout(commit).find(shows)?.at ?? Infinity;
  }
}
