"""A batch of joined utterances in, routed answers out. What the model fails on becomes a dead letter."""

import logging
from collections.abc import Sequence
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

from models.model import Model
from models.schema import Prediction
from stream.core.isolation import predict_apart
from stream.core.routing import IntentEvent, Router
from stream.kafka.dead_letters import DeadLetter
from stream.worker.joiner import Batch

log = logging.getLogger("deixis.worker")


class Answered(NamedTuple):
    batch: Batch
    events: Sequence[IntentEvent] = ()  # One for each of its requests.
    predictions: Sequence[Prediction] = ()


def answer(batch: Batch, model: Model, router: Router) -> Answered:
    results = predict_apart(model.predict, batch.requests)
    predictions = [result for result in results if not isinstance(result, Exception)]
    if len(predictions) < len(results):
        batch = _without_failures(batch, results)
    return Answered(batch, router.intent_events(batch.requests, predictions), predictions)


def describe_failure(error: Exception) -> str:
    """Without its own message, which might quote the user."""
    file, line, *_ = extract_tb(error.__traceback__)[-1]
    return f"raised {type(error).__name__} in {Path(file).name}, line {line}"


def _without_failures(batch: Batch, results: Sequence[object]) -> Batch:
    requests, letters = [], []
    for request, result in zip(batch.requests, results, strict=True):
        if isinstance(result, Exception):
            why = f"the model {describe_failure(result)}"
            letters.append(DeadLetter(request.utterance.record, "inference_failed", why))
        else:
            requests.append(request)
    log.error("%d of %d utterances become dead letters: %s", len(letters), len(results), letters[0].message)
    return batch._replace(requests=requests, dead_letters=[*batch.dead_letters, *letters])
