// A second implementation of spec/key.md, plain and slow, that can be told to make one mistake.
import { createHash } from "node:crypto";

const TOKEN = /"(?:[^"\\]|\\.)*"|[{}[\]]|[^\s"{}[\],:]+/gs;

const compare = (a, b) => (a < b ? -1 : Number(a > b));

/** Each step that a mistake can replace. */
export const RIGHT = {
  decode: (bytes) => new TextDecoder("utf-8", { fatal: true }).decode(bytes),
  maxDepth: 512,
  normalize: (text) => text.normalize("NFC"),
  readString: (token) => JSON.parse(token),
  writeString: (text) => JSON.stringify(text),
  tooManyMarks: /\p{M}{31}/u,
  hasRepeats: (names) => new Set(names).size < names.length,
  compareNames: compare,
  isExact: ({ digits, point }) => digits.length > 17 || (digits.length <= point && point <= 21),
  isInRange: (double) => double !== 0 && Number.isFinite(double),
  plainUpTo: 21,
  zero: () => "0",
  usualNulls: (operation) => (operation === "PATCH" ? "keep" : "omit"),
  dropsMember: (text) => text === "null",
  writeItems: (items) => items.map((item) => item ?? "null"),
  matches: (step, name) => step === "*" || step === name,
  onlyMustReach: true,
  unreserved: /[\w.~-]/,
  queryName: (part) => part.split(/=|\[|%5B/)[0],
  malformedEscape: /%(?![\da-f]{2})/i,
  pieces: (body, delimiter) => body.split(delimiter),
};

export function answer(request, mistake = {}) {
  const { body, contentType = "application/json", options = {} } = request;
  const steps = { ...RIGHT, ...mistake };
  const operation = request.operation.toUpperCase();
  const key = (form, payload) => {
    const head = `wg1\n${operation}\n${resourceOf(request.resource, steps)}\n${form}\n`;
    return { key: `wg1:${createHash("sha256").update(head).update(payload).digest("hex")}` };
  };
  if (body.length === 0) return key("bytes:", "");
  const type = contentType.split(";")[0].trim().toLowerCase();
  if (!/^application\/json$|\+json$/.test(type)) {
    return key(`bytes:${type}`, type.startsWith("multipart/") ? piecesOf(body, contentType, steps) : body);
  }
  const { error, unsafe, text } = canonical(body, { nulls: steps.usualNulls(operation), ...options }, steps);
  if (error) return { error };
  return unsafe ? key(`bytes:${type}`, body) : key("json", text);
}

function resourceOf(target, steps) {
  const raw = target.replace(/^https?:\/\/[^/?]*\/?/i, "/");
  if (steps.malformedEscape.test(raw)) return raw;
  const [, path, query] = raw
    .replace(/%../g, (escaped) => {
      const character = String.fromCharCode(`0x${escaped.slice(1)}`);
      return steps.unreserved.test(character) ? character : escaped.toUpperCase();
    })
    .replace(/\P{ASCII}/gu, encodeURIComponent)
    .match(/^([^?]*)\??(.*)$/);
  const parts = query.split("&").sort((a, b) => compare(steps.queryName(a), steps.queryName(b)));
  return query ? `${path}?${parts.join("&")}` : path;
}

function piecesOf(body, contentType, steps) {
  const parameters = contentType.match(/(?:"(?:[^"\\]|\\.)*"|[^;])+/g).map((each) => each.trim());
  const value = parameters.find((each) => /^boundary=/i.test(each))?.slice("boundary=".length);
  const boundary = value?.replace(/\\(.)|"/g, "$1");
  if (!boundary) return body;
  const pieces = steps.pieces(Buffer.from(body).toString("latin1"), `--${boundary}`);
  return Buffer.from(pieces.map((piece) => `${piece.length}\n${piece}`).join(""), "latin1");
}

function canonical(body, options, steps) {
  let tokens;
  try {
    const source = steps.decode(body);
    JSON.parse(source);
    tokens = source.match(TOKEN);
  } catch {
    return { error: "invalid_json" };
  }
  let depth = 0;
  for (const token of tokens) {
    depth += Number(token === "[" || token === "{") - Number(token === "]" || token === "}");
    if (depth > steps.maxDepth) return { error: "body_too_deep" };
  }

  const normalize = options.unicode === "keep" ? (text) => text : steps.normalize;
  const [only, ignore] = [options.only, options.ignore].map((pointers = []) =>
    pointers.map((pointer) =>
      normalize(pointer)
        .split("/")
        .slice(1)
        .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~")),
    ),
  );
  const along = (pointer, path) =>
    pointer.every((step, at) => at >= path.length || steps.matches(step, path[at]));
  let [at, unsafe, reached] = [0, false, false];

  const string = (token) => {
    const text = steps.readString(token);
    unsafe ||= !text.isWellFormed() || steps.tooManyMarks.test(text);
    return normalize(text);
  };
  const number = (token) => {
    const [, sign, whole, fraction = "", power = 0] = /^(-?)(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(token);
    const all = (whole + fraction).replace(/^0+/, "");
    if (!all) return steps.zero(sign);
    if (!steps.isInRange(Number(token))) unsafe = true;
    if (unsafe) return token;
    const exact = { digits: all.replace(/0+$/, ""), point: all.length - fraction.length + Number(power) };
    if (options.numbers === "exact" || steps.isExact(exact)) return sign + layOut(exact, steps);
    return String(Number(token));
  };
  const bare = (path) => {
    const token = tokens[at++];
    if (token !== "[" && token !== "{") {
      if (token.startsWith('"')) return steps.writeString(string(token));
      return /^[a-z]/.test(token) ? token : number(token);
    }
    const members = [];
    while (tokens[at] !== "]" && tokens[at] !== "}") {
      const name = token === "{" ? string(tokens[at++]) : String(members.length);
      members.push({ name, text: selected([...path, name]) });
    }
    at++;
    if (token === "[") return `[${steps.writeItems(members.map(({ text }) => text))}]`;
    if (steps.hasRepeats(members.map(({ name }) => name))) unsafe = true;
    return `{${members
      .filter(({ text }) => text && (options.nulls === "keep" || !steps.dropsMember(text, path)))
      .sort((a, b) => steps.compareNames(a.name, b.name))
      .map(({ name, text }) => `${steps.writeString(name)}:${text}`)}}`;
  };
  const selected = (path) => {
    const text = bare(path);
    if (ignore.some((pointer) => pointer.length <= path.length && along(pointer, path))) return undefined;
    const leading = only.filter((pointer) => along(pointer, path));
    reached ||= text !== "null" && leading.some((pointer) => pointer.length === path.length);
    const wanted = leading.some((pointer) => pointer.length <= path.length || /^[[{]/.test(text));
    return wanted || only.length === 0 ? text : undefined;
  };

  const text = bare([]);
  if (only.length > 0 && !reached && steps.onlyMustReach)
    return canonical(body, { ...options, only: [] }, steps);
  return { unsafe, text };
}

function layOut({ digits, point }, steps) {
  if (point > steps.plainUpTo || point < -5) {
    return `${digits.replace(/^(.)(?=.)/, "$1.")}e${point > 0 ? "+" : ""}${point - 1}`;
  }
  if (point <= 0) return `0.${"0".repeat(-point)}${digits}`;
  return point < digits.length
    ? `${digits.slice(0, point)}.${digits.slice(point)}`
    : digits.padEnd(point, "0");
}
