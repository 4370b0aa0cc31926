// The port as a program. Its argument names a mistake. At the jcs level it is a plain adapter.
import { createInterface } from "node:readline";
import canonicalize from "canonicalize";
import { CORE_MISTAKES } from "./mistakes.mjs";
import { answer } from "./port.mjs";

function jcs(body) {
  try {
    return { canonical: canonicalize(JSON.parse(body)) };
  } catch (error) {
    return { error: { message: error.message } };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const body = Buffer.from(request.body, "base64");
  const mistake = CORE_MISTAKES[process.argv[2]];
  console.log(JSON.stringify(request.operation ? answer({ ...request, body }, mistake) : jcs(body)));
}
