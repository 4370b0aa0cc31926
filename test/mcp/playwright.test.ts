import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { executablePath, hasChromium } from "../browser/chromium.ts";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { behindServe, host, through, verdictOf } from "./host.ts";

const PAGE = `<!doctype html><button id="add" onclick="hit()">Add</button><script>
  const hit = () => { const request = new XMLHttpRequest(); request.open("POST", "/clicks", false); request.send(); };
  const show = () => document.body.insertAdjacentHTML("beforeend", '<button id="late" onclick="hit()">Late</button>');
</script>`;

const playwright = () => [
  process.execPath,
  `${ROOT}node_modules/@playwright/mcp/cli.js`,
  ...[
    "--headless",
    "--isolated",
    "--no-sandbox",
    "--executable-path",
    executablePath,
    "--output-dir",
    scratch(),
  ],
];

async function browse(command) {
  let clicks = 0;
  const site = createServer(({ method }, response) => {
    if (method === "POST") clicks++;
    response.writeHead(200, { "Content-Type": "text/html" }).end(PAGE);
  });
  onTestFinished(() => void site.close().closeAllConnections());
  await once(site.listen(0, "127.0.0.1"), "listening");
  const { port } = site.address();
  await once(site.close(), "close");

  const { call } = await host(command);
  const results = [];
  const act = async (name, args) => results.push(await call(`browser_${name}`, args));
  await act("navigate", { url: `http://127.0.0.1:${port}/` });
  await once(site.listen(port, "127.0.0.1"), "listening");
  await act("wait_for", { time: 0.5 });
  await act("navigate", { url: `http://127.0.0.1:${port}/` });
  for (const target of ["#add", "#add", "#late"]) await act("click", { target });
  await act("evaluate", { function: "() => show()" });
  await act("click", { target: "#late" });
  return { clicks, failed: results.map(({ isError }) => isError === true), verdicts: results.map(verdictOf) };
}

test.runIf(hasChromium)(
  "with the manual's recipe, a browser session ends as it does without the gateway",
  async () => {
    const [recipe] = /^defaults: .*\/result\/isError.*$/m.exec(readFileSync(`${ROOT}docs/mcp.md`, "utf8"));
    const direct = await browse(playwright());
    expect(direct).toMatchObject({
      clicks: 3,
      failed: [true, false, false, false, false, true, false, false],
    });
    expect(
      await browse(through(scratch("store.db"), playwright(), ["--config", scratch("browser.yaml", recipe)])),
    ).toEqual(direct);
  },
  120_000,
);

test.runIf(hasChromium)("the manual's command for HTTP connects to Playwright's server", async () => {
  const { tools } = await host(
    await behindServe((port) => [...playwright(), "--host", "127.0.0.1", "--port", port]),
  );
  expect(tools.map(({ name }) => name)).toContain("browser_click");
});
