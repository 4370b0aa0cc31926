import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { hasPython, PYTHON } from "../mcp/python.ts";
import { clientOf } from "../support/client.ts";
import { newStore, startGateway } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { need } from "../support/need.ts";
import { ROOT, run } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { codeWith, newDatabase, prove, seen } from "./shop.ts";

// Each API has the manual's line in its handler, prints its port, and fails where the header Fail says.

const hasGo = need(spawnSync("go", ["version"]).status === 0, "Go", "https://go.dev/dl");

const PYTHON_API = `
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session
engine = create_engine(sys.argv[1].replace("postgres:", "postgresql+psycopg:"))
class Handler(BaseHTTPRequestHandler):
    def do_POST(request):
        order = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        with Session(engine) as session:
            refund = {"id": session.scalar(text("INSERT INTO credits (cents) VALUES (:cents) RETURNING id"), order)}
${codeWith("session.execute").replace(/^/gm, " ".repeat(12))}
            if request.headers["Fail"] != "before":
                session.commit()
        request.send_response(500 if request.headers["Fail"] else 201)
        request.end_headers()
server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()`;

const GO_API = `package main
import ("database/sql"; "encoding/json"; "fmt"; "net"; "net/http"; "os"; _ "github.com/jackc/pgx/v5/stdlib")
func main() {
  db, _ := sql.Open("pgx", os.Args[1])
  listener, _ := net.Listen("tcp", "127.0.0.1:0")
  fmt.Println(listener.Addr().(*net.TCPAddr).Port)
  http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
    ctx := r.Context()
    var order struct{ Cents int }
    var id int
    json.NewDecoder(r.Body).Decode(&order)
    tx, err := db.BeginTx(ctx, nil)
    defer tx.Rollback()
    tx.QueryRow("INSERT INTO credits (cents) VALUES ($1) RETURNING id", order.Cents).Scan(&id)
    answer, _ := json.Marshal(map[string]int{"id": id})
    ${codeWith("tx.ExecContext")}
    if r.Header.Get("Fail") != "before" { err = tx.Commit() }
    if err != nil || r.Header.Get("Fail") != "" { w.WriteHeader(500) } else { w.WriteHeader(201) }
  }))
}`;

async function builtGo() {
  const cwd = dirname(scratch("main.go", GO_API));
  cpSync(`${ROOT}test/receipts/go`, cwd, { recursive: true });
  const { code, stderr } = await run("go", ["build", "-o", "api"], { cwd });
  expect(code, stderr).toBe(0);
  return [`${cwd}/api`];
}

describe.runIf(hasPostgres).each([
  ["Python, with SQLAlchemy", hasPython, () => [PYTHON, "-c", PYTHON_API]],
  ["Go", hasGo, builtGo],
])("an API in %s", (_name, isThere, commandOf) => {
  test.runIf(isThere)(
    "runs alone, and makes each write once behind the gateway",
    { timeout: 300_000 },
    async () => {
      const { as, cents } = await newDatabase();
      const [program, ...args] = await commandOf();
      const child = spawn(program, [...args, as("api")], { stdio: ["ignore", "pipe", "ignore"] });
      onTestFinished(() => void child.kill("SIGKILL"));
      const upstream = `http://127.0.0.1:${Number(await once(child.stdout, "data"))}`;
      expect((await clientOf(upstream).post("/refunds", { cents: 0 })).status).toBe(201);
      const gate = await startGateway({
        upstream,
        ...newStore(),
        routes: [{ match: "POST /refunds", receipts: as("gateway") }],
      });
      await prove(gate);
      const send = (fail) => gate.post("/refunds", { cents: 10 }, { id: "K1", headers: { fail } });
      const [voided, found] = [await send("before"), await send("after")];
      expect([seen(voided), seen(found), found.body, await cents()]).toEqual([
        [500, "not-applied"],
        [201, "applied"],
        { id: 4 },
        [0, 1, 10],
      ]);
    },
  );
});
