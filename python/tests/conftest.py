import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import COMMAND, free_port, lay_out, running

import writegate

os.environ.update(
    WRITEGATE_COMMAND=shlex.join(COMMAND),
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "writes.db"


@pytest.fixture(scope="session")
def guard(store):
    with writegate.Guard(store=store) as guard:
        yield guard


@pytest.fixture
def name(request):
    """An operation that no other test uses."""
    return request.node.nodeid


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(lay_out(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("redis"), free_port()
    command = f"redis-server --bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always".split()
    with running(command, folder / "log", "Ready to accept", cwd=folder):
        yield f"redis://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def postgres_url():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path())
    # Postgres does not run as root, and its own account cannot enter pytest's folders.
    user = "postgres" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "env": os.environ | {"LC_ALL": "C"}}
        initdb = [programs / "initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8", "data"]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        port = free_port()
        server = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with running(server, Path(folder, "log"), "ready to accept", signal.SIGQUIT, **options):
            yield f"postgres://postgres@127.0.0.1:{port}"
