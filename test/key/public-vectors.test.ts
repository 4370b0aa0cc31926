import { describe, expect, test } from "vitest";
import { canonicalize, explainKey } from "../../src/key/index.ts";
import { hasPublicData, publicFile, publicFiles } from "../support/public-data.ts";

const explain = (body, options) => explainKey({ operation: "POST", resource: "/", body }, options);
const PLAIN = { nulls: "keep", unicode: "keep" };

function fateOf(bytes) {
  try {
    return explain(bytes).form === "json" ? "json" : "bytes";
  } catch (error) {
    return error.code;
  }
}

describe.runIf(hasPublicData)("RFC 8785 vectors, by Anders Rundgren", () => {
  test("each input gives its output", () => {
    for (const { name, bytes } of publicFiles("rfc8785/input")) {
      const expected = publicFile(`rfc8785/output/${name}`).toString();
      expect(canonicalize(JSON.parse(bytes)), name).toBe(expected);
      expect(explain(bytes, PLAIN).canonical, name).toBe(expected);
    }
  });

  test("10,000 numbers", () => {
    const lines = publicFile("rfc8785/numbers-10k.txt").toString().trim().split("\n");
    expect(lines).toHaveLength(10_000);
    for (const [hex, expected] of lines.map((line) => line.split(","))) {
      const double = Buffer.from(hex.padStart(16, "0"), "hex").readDoubleBE();
      expect([canonicalize(double), explain(double.toExponential()).canonical]).toEqual([expected, expected]);
    }
  });
});

describe.runIf(hasPublicData)("JSONTestSuite, by Nicolas Seriot", () => {
  const named = (prefix) =>
    publicFiles("json-parsing/test_parsing").filter(({ name }) => name.startsWith(prefix));

  test("every y_ file gets a key", () => {
    for (const { name, bytes } of named("y_")) {
      if (name.includes("duplicated_key")) expect(fateOf(bytes), name).toBe("bytes");
      else expect(explain(bytes, PLAIN).canonical, name).toBe(canonicalize(JSON.parse(bytes)));
    }
  });

  test("every n_ file is invalid, but for the empty one", () => {
    for (const { name, bytes } of named("n_"))
      expect(fateOf(bytes), name).toBe(bytes.length ? "invalid_json" : "bytes");
  });

  test("the files that the standard leaves open follow the spec", () => {
    const fates = [
      [
        /UTF-?16|UTF-8_invalid|UTF8_surrogate|invalid_utf-8|latin|continuation|not_in_unicode|overlong|truncated|\d_invalid_codepoint/i,
        "invalid_json",
      ],
      [/surrogate|escaped_invalid|exp\.|flow|1e-999|same_key|object_key_nf/, "bytes"],
      [/./, "json"],
    ];
    for (const { name, bytes } of [...named("i_"), ...publicFiles("json-parsing/test_transform")]) {
      expect(fateOf(bytes), name).toBe(fates.find(([pattern]) => pattern.test(name))[1]);
    }
  });
});

test.runIf(hasPublicData)("real webhook bodies agree with canonicalize", () => {
  for (const { name, bytes } of publicFiles("payloads").filter((file) => file.name.endsWith(".json"))) {
    expect(explain(bytes, PLAIN).canonical, name).toBe(canonicalize(JSON.parse(bytes)));
  }
});
