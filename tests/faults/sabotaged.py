"""The real worker, with a model that fails on certain words. `SABOTAGE` names a bug to add as well."""

import os
import time

from models.model import Model
from stream.app import app
from stream.core.history import History
from stream.worker.pipeline import Pipeline
from tests.faults.traffic import HANGS, RAISES

__all__ = ["app"]

_predict, _understand = Model.predict, Pipeline.understand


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


Model.predict = predict
if os.environ.get("SABOTAGE") == "early commits":
    Pipeline.understand = commit_then_understand
if os.environ.get("SABOTAGE") == "latest screen":
    History.place = lambda history, timestamp: len(history.entries)
