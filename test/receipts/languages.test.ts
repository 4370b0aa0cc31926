import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { describe, expect, onTestFinished, test } from "vitest";
import { clientOf } from "../support/client.ts";
import { newStore, startGateway } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { need } from "../support/need.ts";
import { ROOT, run } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { codeWith, newDatabase, prove, seen } from "./shop.ts";
import { hasPython, PYTHON } from "./tools.ts";

// Each API has the manual's line in its handler, prints its port, and fails where the header Fail says.

const hasGo = need(spawnSync("go", ["version"]).status === 0, "Go", "https://go.dev/dl");
const hasJava = need(
  spawnSync("mvn", ["--version"]).status === 0,
  "a JDK and Maven",
  "https://maven.apache.org",
);

const PYTHON_API = `
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session
engine = create_engine(sys.argv[1].replace("postgres:", "postgresql+psycopg:"))
class Handler(BaseHTTPRequestHandler):
    def do_POST(request):
        order = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        receipt = request.headers.get("Write-Receipt")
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

/** With the argument `middleware`, the receipt is written where the manual says that it is too late. */
const DJANGO_API = `
import json, sys
from urllib.parse import urlparse
from wsgiref.simple_server import make_server
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from django.http import JsonResponse
from django.urls import path
url, is_late = urlparse(sys.argv[-1]), "middleware" in sys.argv
database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username, "HOST": url.hostname, "PORT": url.port}
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES={"default": {**database, "ATOMIC_REQUESTS": True}}, MIDDLEWARE=["__main__.late"] * is_late)
def write_receipt(request, refund):
    receipt = request.headers.get("Write-Receipt")
${codeWith("connection.cursor()").replace(/^/gm, "    ")}
def late(get_response):
    def middleware(request):
        response = get_response(request)
        if response.status_code == 201:
            write_receipt(request, json.loads(response.content))
        return response
    return middleware
def view(request):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO credits (cents) VALUES (%(cents)s) RETURNING id", json.loads(request.body))
        refund = {"id": cursor.fetchone()[0]}
    if not is_late:
        write_receipt(request, refund)
    transaction.set_rollback(request.headers.get("Fail") == "before")
    return JsonResponse(refund, status=500 if "Fail" in request.headers else 201)
urlpatterns = [path("refunds", view)]
server = make_server("127.0.0.1", 0, get_wsgi_application())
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
    receipt := r.Header.Get("Write-Receipt")
    ${codeWith("tx.ExecContext")}
    if r.Header.Get("Fail") != "before" { err = tx.Commit() }
    if err != nil || r.Header.Get("Fail") != "" { w.WriteHeader(500) } else { w.WriteHeader(201) }
  }))
}`;

const JAVA_API = `
import com.sun.net.httpserver.HttpServer;
import java.net.*;
import java.sql.*;
public class Api {
  public static void main(String[] args) throws Exception {
    var database = URI.create(args[0]);
    var url = "jdbc:postgresql://127.0.0.1:" + database.getPort() + database.getPath() + "?user=" + database.getUserInfo();
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    server.createContext("/", exchange -> {
      var fail = exchange.getRequestHeaders().getFirst("Fail");
      var receipt = exchange.getRequestHeaders().getFirst("Write-Receipt");
      var cents = new String(exchange.getRequestBody().readAllBytes()).replaceAll("[^0-9]", "");
      try (var connection = DriverManager.getConnection(url)) {
        connection.setAutoCommit(false);
        var row = connection.createStatement().executeQuery("INSERT INTO credits (cents) VALUES (" + cents + ") RETURNING json_build_object('id', id)");
        row.next();
        var answer = row.getString(1);
        ${codeWith("prepareStatement")}
        if (!"before".equals(fail)) connection.commit();
      } catch (SQLException error) {
        fail = "sql";
      }
      exchange.sendResponseHeaders(fail == null ? 201 : 500, -1);
      exchange.close();
    });
    server.start();
    System.out.println(server.getAddress().getPort());
  }
}`;

async function javaCommand() {
  const source = scratch("Api.java", JAVA_API);
  const cwd = dirname(source);
  const copy = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy";
  const { code, stdout } = await run(
    "mvn",
    ["-q", copy, "-Dartifact=org.postgresql:postgresql:42.7.15", `-DoutputDirectory=${cwd}`],
    { cwd },
  );
  expect(code, stdout).toBe(0);
  return ["java", "-cp", `${cwd}/postgresql-42.7.15.jar`, source];
}

async function builtGo() {
  const cwd = dirname(scratch("main.go", GO_API));
  cpSync(`${ROOT}test/receipts/go`, cwd, { recursive: true });
  const { code, stderr } = await run("go", ["build", "-o", "api"], { cwd });
  expect(code, stderr).toBe(0);
  return [`${cwd}/api`];
}

async function startBehindGateway([program, ...args]) {
  const { as, cents } = await newDatabase();
  const child = spawn(program, [...args, as("api")], { stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const [port] = await once(createInterface(child.stdout), "line");
  const upstream = `http://127.0.0.1:${port}`;
  const routes = [{ match: "POST /refunds", receipts: as("gateway") }];
  return { gate: await startGateway({ upstream, ...newStore(), routes }), upstream, cents };
}

describe.runIf(hasPostgres).each([
  ["Python, with SQLAlchemy", hasPython, () => [PYTHON, "-c", PYTHON_API]],
  ["Python, with Django", hasPython, () => [PYTHON, "-c", DJANGO_API]],
  ["Go", hasGo, builtGo],
  ["Java, with JDBC", hasJava, javaCommand],
])("an API in %s", (_name, isThere, commandOf) => {
  test.runIf(isThere)(
    "runs alone, and makes each write once behind the gateway",
    { timeout: 300_000 },
    async () => {
      const { gate, upstream, cents } = await startBehindGateway(await commandOf());
      expect((await clientOf(upstream).post("/refunds", { cents: 0 })).status).toBe(201);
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

describe.runIf(hasPostgres && hasPython)("in Python", () => {
  test("a Django middleware that writes the receipt after ATOMIC_REQUESTS is named in the log, and makes no duplicate", async () => {
    const { gate, cents } = await startBehindGateway([PYTHON, "-c", DJANGO_API, "middleware"]);
    await prove(gate);
    const send = (headers) => gate.post("/refunds", { cents: 10 }, { id: "K1", headers });
    expect([seen(await send({ fail: "after" })), (await send()).body.reason, await cents()]).toEqual([
      [500, "unknown"],
      "outcome_unknown",
      [1, 10],
    ]);
    expect(gate.outputs.log.text).toContain("A receipt was alone in its transaction");
  });

  test("Alembic would drop the table, but not with the manual's filter", async () => {
    const { url } = await newDatabase();
    const program = `
import sys
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine
${codeWith("def include_name")}
with create_engine(sys.argv[1].replace("postgres:", "postgresql+psycopg:")).connect() as connection:
    for options in ({}, {"include_name": include_name}):
        print("writegate" in str(compare_metadata(MigrationContext.configure(connection, opts=options), MetaData())))`;
    expect((await run(PYTHON, ["-c", program, url])).stdout).toBe("True\nFalse\n");
  });
});
