import { hash } from "node:crypto";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import canonicalize from "canonicalize";
import jsonCanon from "json-canon";
import { stringify } from "safe-stable-stringify";

const parse = (body: Buffer): object => JSON.parse(body.toString());

export const KEYERS: Record<string, (body: Buffer) => string> = {
  "json-canon": (body) => hash("sha256", jsonCanon(parse(body))),
  "safe-stable-stringify": (body) => hash("sha256", stringify(parse(body))),
  canonicalize: (body) => bytesToHex(sha256(utf8ToBytes(canonicalize(parse(body)) as string))),
};
