"""Real APIs behind a real gateway. Their workers are killed, and the tests count rows."""

import contextlib
import os
import subprocess
import sys
import uuid

import httpx
import psycopg
import pytest
from support import COMMAND, PATIENCE, free_port, lay_out, running, until

GUNICORN = "gunicorn --no-control-socket --preload --workers 2 --timeout 120 --bind 127.0.0.1:{port}"
UVICORN = "uvicorn_loop {port}"
STACKS = {
    "django": (f"{GUNICORN} django_app:wsgi", {}),
    "django-atomic": (f"{GUNICORN} django_app:wsgi", {"ATOMIC_REQUESTS": "1"}),
    "django-asgi": (f"{UVICORN} django_app:asgi", {}),
    "fastapi": (f"{UVICORN} fastapi_app:asgi", {}),
    "fastapi-async": (f"{UVICORN} fastapi_app:async_asgi", {}),
    "flask": (f"{GUNICORN} flask_app:wsgi", {}),
}
DJANGO = ["django", "django-atomic", "django-asgi"]
FULL = [*DJANGO, "fastapi", "flask"]
STEPS = ["before-effect", "after-effect", "before-receipt", "after-receipt", "before-answer"]
WRITES = {
    "json": lambda item: ("POST", "/orders", {"json": {"item": item}}),
    "form": lambda item: ("POST", "/form", {"data": {"item": item}}),
    "empty": lambda item: ("DELETE", f"/cancel/{item}", {}),
}


class Api:
    def __init__(self, client, database, folder):
        self.client, self.database, self.folder = client, database, folder

    def send(self, item, method, path, options, die=""):
        headers = {"Idempotency-Key": item, "Authorization": "Bearer ann", "X-Die": die}
        self.client.cookies.clear()
        return self.client.request(method, path, headers=headers, **options)

    def post(self, path, item, die=""):
        return self.send(item, "POST", f"{path}/{item}", {}, die)

    def rows(self, item):
        return [id for (id,) in self.database.execute("SELECT id FROM orders WHERE item = %s", [item])]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()


@contextlib.contextmanager
def start(stack, folder, postgres_url):
    command, variables = STACKS[stack]
    name, port = stack.replace("-", "_"), free_port()
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    url = f"{postgres_url}/{name}"
    variables |= {"DATABASE_URL": url, "SQLALCHEMY_URL": url.replace("postgres:", "postgresql+psycopg:")}
    options = {"cwd": lay_out(folder), "env": os.environ | variables}
    server = [sys.executable, "-m", *command.format(port=port).split()]
    # The breaker would rightly stop the writes to an API that dies this often.
    settings = folder / "writegate.yaml"
    settings.write_text(settings.read_text().replace(":8000", f":{port}") + "breaker: false\n")
    gateway = [*COMMAND, "serve", "--config", settings, "--listen", "127.0.0.1:0"]
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(subprocess.check_output([*COMMAND, "receipts"]))
        database.execute("CREATE TABLE orders (id serial PRIMARY KEY, item text)")
        with (
            running(server, folder / "api.log", "Booting worker|Started server process", **options),
            running(gateway, folder / "gateway.log", r"listening on (\S+)\s", **options) as listening,
            httpx.Client(base_url=listening[1], timeout=PATIENCE, trust_env=False) as client,
        ):
            api = Api(client, database, folder)
            assert api.send("first", *WRITES["json"]("first")).status_code == 201, api.log("api")
            until(lambda: "are trusted" in api.log("gateway"))
            yield api


@pytest.fixture(scope="module")
def apis(tmp_path_factory, postgres_url):
    started = {}
    with contextlib.ExitStack() as stack:

        def api_of(name):
            if name not in started:
                started[name] = stack.enter_context(start(name, tmp_path_factory.mktemp(name), postgres_url))
            return started[name]

        yield api_of
        assert [name for name, api in started.items() if "distrusted" in api.log("gateway")] == []


@pytest.fixture
def api(apis, stack):
    return apis(stack)


@pytest.fixture
def item():
    return uuid.uuid4().hex


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("stack", "write"),
    [(stack, write) for stack in ("django", "django-atomic", "fastapi", "flask") for write in WRITES]
    + [("django-asgi", "json"), ("fastapi-async", "json")],
)
def test_a_worker_dies_and_the_write_is_made_once(api, item, write, step):
    request = WRITES[write](item)
    first = api.send(item, *request, die=step)
    if step == "before-answer":
        assert first.status_code < 400
        assert "set-cookie" not in first.headers
    else:
        assert (first.status_code, first.headers["Write-Outcome"], api.rows(item)) == (502, "not-applied", [])
    answers = [api.send(item, *request) for _ in range(2)]
    [id] = api.rows(item)
    for answer in answers:
        if write == "json":
            assert (answer.status_code, answer.json()["id"]) == (201, id)
        elif write == "form":
            assert (answer.is_redirect, answer.headers["Location"]) == (True, f"/orders/{id}")
        else:
            assert (answer.status_code, answer.content) == (204, b"")


@pytest.mark.parametrize(
    ("stack", "case"),
    [(stack, case) for stack in FULL for case in ("400", "307", "raise", "broken-stream", "elsewhere")]
    + [(stack, "500") for stack in STACKS]
    + [("django", "swallow"), ("django", "409-hook"), ("fastapi", "overlap"), ("fastapi-async", "409")],
)
def test_a_failure_commits_nothing(api, item, case):
    answer = api.post(f"/edge/{case}", item)
    assert answer.status_code == (int(case[:3]) if case[0].isdigit() else 500)
    assert (answer.headers["Write-Outcome"], api.rows(item)) == ("not-applied", [])


@pytest.mark.parametrize("stack", FULL)
def test_a_stream_commits_with_its_receipt(api, item):
    assert api.post("/edge/stream", item, die="after-effect").status_code == 502
    assert api.post("/edge/stream", item, die="before-answer").text == "a" + "b" * 500
    assert len(api.rows(item)) == 1
    assert api.post("/edge/stream", f"{item}-2").text == "a" + "b" * 500


@pytest.mark.parametrize("stack", FULL)
def test_a_view_that_writes_nothing_has_a_receipt_and_never_sees_the_header(api, item):
    assert api.post("/edge/nothing", item).json() == {"seen": None}
    latest = "SELECT body, alone FROM writegate_receipts WHERE body LIKE '%seen%'"
    assert [alone for _, alone in api.database.execute(latest)] == [False]


@pytest.mark.parametrize("stack", FULL)
def test_a_cookie_is_sent_and_not_stored_and_binary_data_passes(api, item):
    assert "cookie-secret" in api.send(item, *WRITES["form"](item)).headers["Set-Cookie"]
    assert not api.database.execute("SELECT FROM writegate_receipts WHERE headers LIKE '%secret%'").rowcount
    assert api.post("/edge/binary", f"{item}-2").content == b"\xff\0"
    assert len(api.rows(f"{item}-2")) == 1


@pytest.mark.parametrize("stack", [*DJANGO, "fastapi"])
def test_a_hook_runs_once_after_the_commit(api, item):
    assert [api.post("/edge/hook", item).status_code for _ in range(2)] == [200, 200]
    until(lambda: len(api.rows(item)) > 1)
    assert len(api.rows(item)) == 2


@pytest.mark.parametrize("stack", DJANGO)
def test_an_async_view_is_in_the_transaction(api, item):
    assert api.post("/async", item, die="before-receipt").status_code == 502
    assert [api.post("/async", item).json()["id"]] == api.rows(item)


@pytest.mark.parametrize("stack", ["django", "fastapi", "flask"])
def test_a_redirect_to_the_login_is_no_success(api, item):
    answer = api.post("/edge/guest", item)
    assert (answer.status_code, answer.headers["Write-Outcome"]) == (302, "not-applied")


@pytest.mark.parametrize("stack", ["django"])
def test_a_database_that_is_named_as_unguarded_may_be_written(api, item):
    assert api.post("/edge/unguarded", item).status_code == 200
    assert len(api.rows(item)) == 1


@pytest.mark.parametrize("stack", ["fastapi"])
def test_a_dependency_may_commit_after_its_yield(api, item):
    assert api.post("/late/400", item).status_code == 400
    assert api.post("/late/200", item, die="before-receipt").status_code == 502
    assert api.rows(item) == []
    assert api.post("/late/200", item).status_code == 200
    assert len(api.rows(item)) == 1


@pytest.mark.parametrize("stack", ["fastapi"])
def test_a_rollback_keeps_what_the_session_had_committed(api, item):
    assert api.post("/edge/undo", item).status_code == 200
    assert len(api.rows(item)) == 1
