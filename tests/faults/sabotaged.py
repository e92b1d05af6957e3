"""The real worker, with a model that fails on certain words. `SABOTAGE` names a bug to add as well."""

import os
import time
from pathlib import Path

from models.model import Model
from stream.app import app
from stream.core.history import History
from stream.worker import lineup
from stream.worker.pipeline import Pipeline
from tests.faults.traffic import HANGS, RAISES

__all__ = ["app"]

_predict, _understand, _load = Model.predict, Pipeline.understand, lineup.load


def predict(model, requests):
    for request in requests:
        if request.text == RAISES:
            raise ValueError(f"cannot understand {request.text!r}")
        if request.text == HANGS:
            time.sleep(10**6)
    return _predict(model, requests)


async def commit_then_understand(pipeline, work):
    batch = work.batch
    batch.assignment.finished.update(batch.offsets)
    await batch.assignment.commit()
    return await _understand(pipeline, work)


def load_slowly(*arguments):
    (flag := Path("loading")).touch()
    while flag.exists():
        time.sleep(0.05)
    return _load(*arguments)


Model.predict = predict
if os.environ.get("SABOTAGE") == "slow loading":
    lineup.load = load_slowly
if os.environ.get("SABOTAGE") == "killed by a rollout":
    lineup.load = lambda settings, routes, release, rest: (
        os._exit(137) if release else _load(settings, routes, None, rest)
    )
if os.environ.get("SABOTAGE") == "early commits":
    Pipeline.understand = commit_then_understand
if os.environ.get("SABOTAGE") == "latest screen":
    History.place = lambda history, timestamp: len(history.entries)
