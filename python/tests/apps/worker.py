"""The guide's Celery app, with results, and with deaths around its task."""

import os

import payments
from celery import signals
from tasks import app

app.conf.update(result_backend=os.environ["BROKER_URL"], worker_lost_wait=0.1)
signals.task_prerun.connect(lambda **_: payments.die_at("before-call"), weak=False)
guarded = app.tasks["tasks.refund"].run


def run_and_die(*args, **kwargs):
    value = guarded(*args, **kwargs)
    payments.die_at("after-call")
    return value


app.tasks["tasks.refund"].run = run_and_die
