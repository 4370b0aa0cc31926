import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { adminOf, TOKEN } from "../support/admin.ts";
import { need } from "../support/need.ts";
import { ROOT, run, serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const hasKubectl = need(
  spawnSync("kubectl", ["version", "--client"]).status === 0,
  "kubectl",
  "apt-get install kubernetes-client",
);

test.runIf(hasKubectl)(
  "the Kubernetes example builds, and a gateway with its settings answers its health checks",
  async () => {
    const { stdout, stderr } = await run("kubectl", ["kustomize", `${ROOT}deploy/kubernetes`]);
    const byKind = Object.fromEntries(
      parseAllDocuments(stdout).map((each) => [each.get("kind"), each.toJS()]),
    );
    expect(Object.keys(byKind).sort(), stderr).toEqual(["ConfigMap", "Deployment", "Service"]);
    const { containers, volumes } = byKind.Deployment.spec.template.spec;
    const [{ env: variables, readinessProbe, livenessProbe }] = containers;
    expect(volumes[0].configMap.name).toBe(byKind.ConfigMap.metadata.name);

    const secret = { store: scratch("writegate.db"), "admin-token": TOKEN };
    const env = Object.fromEntries(
      variables.map(({ name, valueFrom }) => [name, secret[valueFrom.secretKeyRef.key]]),
    );
    const settings = scratch("writegate.yaml", byKind.ConfigMap.data["writegate.yaml"]);
    const admin = await adminOf(
      await serve(["--config", settings], { env: { ...env, WRITEGATE_ADMIN_LISTEN: "127.0.0.1:0" } }),
    );
    for (const { httpGet } of [readinessProbe, livenessProbe])
      expect((await admin.get(httpGet.path)).status).toBe(200);
  },
);
