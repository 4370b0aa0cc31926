"""What happens when the program or its sidecar dies, forks, or cannot start."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from support import PATIENCE, free_port, running, sidecar_of, until

import writegate
from writegate import Result, SidecarError, WriteRefused


def program(store, name, body):
    """With this lease, a write can only become unknown because the sidecar saw its program end."""
    head = f"import os, signal, sys, writegate\nguard = writegate.Guard({str(store)!r}, lease='1h')\n"
    source = f"{head}name = {name!r}\n{textwrap.dedent(body)}"
    return subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_a_killed_program_leaves_its_write_unknown_though_its_child_lives(guard, store, name):
    body = """
        def work(_):
            if os.fork() == 0:
                sys.stdin.read()
                os._exit(0)
            os.kill(os.getpid(), signal.SIGKILL)
        guard.once(name, 1, work)"""
    with program(store, name, body) as process:
        assert process.wait(PATIENCE) == -signal.SIGKILL
        with pytest.raises(WriteRefused) as refusal:
            guard.once(name, 1, pytest.fail)
    assert refusal.value.reason == "outcome_unknown"


def test_a_child_that_is_forked_in_a_call_has_its_own_sidecar_and_cannot_end_that_call(guard, store, name):
    body = """
        def work(_):
            if child := os.fork():
                os.waitpid(child, 0)
                return "parent"
            guard.once(name, 2, lambda _: "child's own")
            return "child"
        try:
            print(guard.once(name, 1, work).value)
        except writegate.SidecarError as error:
            print(error)"""
    with program(store, name, body) as process:
        child, parent = process.communicate(timeout=PATIENCE)[0].splitlines()
    assert (child.startswith(b"a forked child"), parent) == (True, b"parent")
    assert [guard.once(name, input, pytest.fail).value for input in (1, 2)] == ["parent", "child's own"]


def test_an_interrupt_while_a_call_waits_leaves_the_write_free(guard, store, name):
    body = """
        guard.start()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            guard.once(name, 1, lambda _: "ran")
        except KeyboardInterrupt:
            print(guard.once(name, 2, lambda _: "interrupted").value, flush=True)
            sys.stdin.read()"""
    with program(store, name, "sys.stdin.readline()" + textwrap.dedent(body)) as process:

        def hold(_):
            process.stdin.write(b"\n")
            process.stdin.flush()
            raise writegate.NotApplied(process.stdout.readline())

        with pytest.raises(writegate.NotApplied, match="interrupted"):
            guard.once(name, 1, hold)
        assert guard.once(name, 1, lambda _: "free") == Result("free", False)


def test_gevent_can_use_a_guard(store, name):
    source = f"""
from gevent import monkey; monkey.patch_all()
import gevent, gevent.pool, writegate
guard = writegate.Guard({str(store)!r})
call = lambda n: guard.once({name!r}, [n % 2, "x" * 100_000], lambda _: gevent.sleep(0.01)).replayed
print(sum(gevent.pool.Pool(8).map(call, range(8))))"""
    assert subprocess.check_output([sys.executable, "-c", source], timeout=PATIENCE) == b"6\n"


def test_when_the_sidecar_dies_the_call_fails_and_the_next_starts_another(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with writegate.Guard("writes.db", lease="2s") as guard:
        monkeypatch.chdir("/")

        def work(attempt):
            assert not attempt.lost
            sidecar_of(guard).kill()
            until(lambda: attempt.lost)

        with pytest.raises(SidecarError, match="The function ran"):
            guard.once(name, 1, work)
        with pytest.raises(WriteRefused) as refusal:
            guard.once(name, 1, pytest.fail)
        assert refusal.value.reason == "outcome_unknown"

        def check():
            sidecar = sidecar_of(guard)
            sidecar.kill()
            sidecar.wait()

        with pytest.raises(SidecarError, match="The function did not run"):
            guard.once(name, 1, pytest.fail, check=check, after=0)


def test_a_function_learns_that_its_claim_is_lost(tmp_path, name):
    with writegate.Guard(tmp_path / "writes.db", lease="3s") as guard:

        def work(attempt):
            sidecar = sidecar_of(guard)
            sidecar.send_signal(signal.SIGSTOP)
            time.sleep(3.1)
            sidecar.send_signal(signal.SIGCONT)
            return until(lambda: attempt.lost)

        assert guard.once(name, 1, work).value is True


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "not on the PATH"),
        ("/absent/writegate", "names /absent/writegate"),
        ("/bin/sh -c 'exit 2'", r"status 2\. It needs version 0\.4"),
        (
            """/bin/sh -c 'echo hello; echo "$0"; read a; read b' '{"type":"ready","protocol":2}'""",
            "another version",
        ),
    ],
)
def test_a_command_that_is_missing_or_of_another_version_is_named(monkeypatch, command, message):
    monkeypatch.setenv("WRITEGATE_COMMAND", command)
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(SidecarError, match=message):
        writegate.Guard().once("refund", 1, pytest.fail)


def test_a_redis_that_forgets_is_a_wrong_setting_which_no_retry_mends(tmp_path):
    port = free_port()
    command = f"redis-server --bind 127.0.0.1 --port {port}".split()
    with running(command, tmp_path / "log", "Ready to accept", cwd=tmp_path):
        with pytest.raises(writegate.SettingsError, match="storeMayForget=True") as raised:
            writegate.Guard(f"redis://127.0.0.1:{port}").once("refund", 1, pytest.fail)
        assert not isinstance(raised.value, SidecarError)
        with writegate.Guard(f"redis://127.0.0.1:{port}", storeMayForget=True) as guard:
            assert guard.once("refund", 1, lambda _: 1) == Result(1, False)


def test_settings_come_from_keywords_variables_and_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(writegate.SettingsError, match="Did you mean lease"):
        writegate.Guard(leese="1s").start()
    monkeypatch.setenv("WRITEGATE_STORE", "named.db")
    (tmp_path / "w.yaml").write_text(
        "upstream: http://api\nroutes: [{match: POST /a, requireRequestId: true}]"
    )
    with writegate.Guard(config="w.yaml", journal="calls") as guard, pytest.raises(WriteRefused):
        guard.once("a", 1, pytest.fail)
    assert (tmp_path / "named.db").exists()
    assert "request_id_required" in (tmp_path / "calls").read_text()
