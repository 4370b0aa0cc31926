"""Runs the code of docs/python.md in the frameworks that it is written for."""

import json
import os
import subprocess
import sys
import time

import celery
import pytest
from support import PATIENCE, lay_out, node, refunds_in, running


def python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True, timeout=PATIENCE)


def test_the_first_example_and_the_decorator(project):
    assert python("first.py") == "paying\n{'id': 're_1'} False\n"
    assert python("first.py") == "{'id': 're_1'} True\n"
    assert python("-c", "from refunds import *; print(refund(41, 5, 'a') == refund(41, 5, 'b'))") == "True\n"
    assert len(refunds_in(project)) == 1


@pytest.fixture(scope="module")
def queue(tmp_path_factory, redis_url):
    folder = lay_out(tmp_path_factory.mktemp("celery"))
    (folder / "settings.yaml").write_text(f"store: {redis_url}\ndefaults: {{ timeout: 2s }}")
    broker = f"{redis_url}/1"
    variables = os.environ | {"BROKER_URL": broker, "WRITEGATE_CONFIG": "settings.yaml"}
    worker = "-m celery -A worker worker --pool prefork --concurrency 2 --loglevel info --without-mingle"
    with (
        running([sys.executable, *worker.split()], folder / "log", r" ready\.", cwd=folder, env=variables),
        celery.Celery(broker=broker, backend=broker, set_as_current=False) as client,
    ):

        def refund(order, id):
            return client.send_task("tasks.refund", (order, 500), task_id=id).get(PATIENCE)

        yield folder, refund


@pytest.mark.parametrize("step", ["before-call", "before-effect", "after-effect", "after-call"])
def test_a_celery_worker_is_killed_and_the_refund_is_made_once(queue, step):
    folder, refund = queue
    (folder / f"die-{step}").touch()
    value = refund(41, step)
    assert not (folder / f"die-{step}").exists()
    assert [entry for entry in refunds_in(folder) if entry["reference"] == step] == [value]


def test_a_celery_worker_and_a_node_worker_stop_each_others_duplicates(queue, redis_url):
    folder, refund = queue
    first = refund(1, "job-1")
    values = node(f"""
        const guard = await createGuard({{ store: "{redis_url}" }});
        const refund = (order) =>
          guard.once({{ operation: "refund", input: {{ cents: 500, order }}, requestId: `job-${{order}}` }},
            () => ({{ id: "node" }}));
        console.log(JSON.stringify([(await refund(1)).value, (await refund(2)).value]));
        await guard.close();""")
    assert values == [first, {"id": "node"}]
    assert refund(2, "job-2") == {"id": "node"}
    assert "job-2" not in [entry["reference"] for entry in refunds_in(folder)]


def test_a_langgraph_node_is_resumed_in_a_new_process_after_the_window(project):
    graph = project / "graph.py"
    graph.write_text(graph.read_text().replace('{"retention"', '{"window": "100ms", "retention"'))
    run = """
import json, sys
from graph import builder
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    input = Command(resume="yes") if sys.argv[1] == "resume" else {"order": 41}
    state = builder.compile(saver).invoke(input, {"configurable": {"thread_id": "ticket-9"}})
print(json.dumps(state.get("refund")))"""
    assert json.loads(python("-c", run, "start")) is None
    time.sleep(0.1)
    assert [json.loads(python("-c", run, "resume"))] == refunds_in(project)


def test_a_decorated_function_is_a_tool_in_three_frameworks(project):
    report = json.loads(python("three_agents.py").splitlines()[-1])
    assert [entry["id"] for entry in refunds_in(project)] == ["re_1", "re_2", "re_3"]
    for order, (description, parameters, first, second) in enumerate(report, 1):
        assert (description, parameters) == ("Refunds part of an order.", ["order", "cents", "reason"])
        assert f"re_{order}" in first
        assert "did not run" not in first
        assert f"re_{order}" in second
        assert "did not run" in second
