import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { adminOf, TOKEN } from "../support/admin.ts";
import { startApi } from "../support/api.ts";
import { need } from "../support/need.ts";
import { ROOT, run, serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const hasKubectl = need(
  spawnSync("kubectl", ["version", "--client"]).status === 0,
  "kubectl",
  "apt-get install kubernetes-client",
);

test.runIf(hasKubectl)(
  "the Kubernetes example builds, is restricted, and its pods stay ready while the store is down",
  async () => {
    const { stdout, stderr } = await run("kubectl", ["kustomize", `${ROOT}deploy/kubernetes`]);
    const byKind = Object.fromEntries(
      parseAllDocuments(stdout).map((each) => [each.get("kind"), each.toJS()]),
    );
    expect(Object.keys(byKind).sort(), stderr).toEqual(["ConfigMap", "Deployment", "Service"]);
    const { containers, volumes, securityContext } = byKind.Deployment.spec.template.spec;
    const [{ env: variables, readinessProbe, livenessProbe }] = containers;
    expect(volumes[0].configMap.name).toBe(byKind.ConfigMap.metadata.name);
    // What the `restricted` level of the Pod Security Standards asks for.
    expect({ ...securityContext, ...containers[0].securityContext }).toMatchObject({
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    });

    const secret = { store: scratch("writegate.db"), "admin-token": TOKEN };
    const env = Object.fromEntries(
      variables.map(({ name, valueFrom }) => [name, secret[valueFrom.secretKeyRef.key]]),
    );
    const settings = scratch("writegate.yaml", byKind.ConfigMap.data["writegate.yaml"]);
    const api = await startApi();
    const gate = await serve(["--config", settings, "--upstream", api.url], {
      env: { ...env, WRITEGATE_ADMIN_LISTEN: "127.0.0.1:0" },
    });
    const admin = await adminOf(gate);
    const paths = [readinessProbe.httpGet.path, livenessProbe.httpGet.path, "/readyz"];
    const health = () => Promise.all(paths.map(async (path) => (await admin.get(path)).status));
    expect(await health()).toEqual([200, 200, 200]);
    rmSync(secret.store);
    expect([await health(), (await gate.get("/orders")).status]).toEqual([[200, 200, 503], 201]);
  },
);
