"""A batch of joined utterances in, routed answers out. What the serving model fails on is dead-lettered."""

import logging
import time
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from models.schema import Prediction
from stream.core.dialogue import within_turns
from stream.core.isolation import predict_apart
from stream.core.join import Joined
from stream.core.routing import IntentEvent
from stream.kafka.dead_letters import DeadLetter
from stream.worker.join.joiner import Batch
from stream.worker.lineup import Lineup, Served
from stream.worker.log import describe_failure

log = logging.getLogger("deixis.worker")


class Work(NamedTuple):
    batch: Batch
    lineup: Lineup


class Share(NamedTuple):
    """What one model answered."""

    served: Served
    requests: Sequence[Joined]
    predictions: Sequence[Prediction]
    seconds: float

    def events(self) -> list[IntentEvent]:
        return self.served.router.intent_events(self.requests, self.predictions)


class Answered(NamedTuple):
    batch: Batch
    lineup: Lineup
    events: Sequence[IntentEvent] = ()  # One for each of its requests.
    shares: Sequence[Share] = ()
    has_canary_failed: bool = False


def answer(batch: Batch, lineup: Lineup) -> Answered:
    """Where a canary raises, the serving model answers for it."""
    requests, trial, canary = batch.requests, lineup.trial, None
    is_canary = [False] * len(requests)
    if trial and lineup.tried and trial.role == "canary":
        is_canary = trial.takes(request.utterance.device_id for request in requests)
        canary = (
            attempt(lineup.tried, list(compress(requests, is_canary)), lineup) if any(is_canary) else None
        )
    others = [r for r, taken in zip(requests, is_canary, strict=True) if not taken] if canary else requests
    share, letters = _serve(lineup.serving, others, lineup)
    answered = Answered(batch, lineup, share.events(), [share], any(is_canary) and not canary)
    if letters:
        refused = {id(letter.record) for letter in letters}
        is_kept = [id(request.utterance.record) not in refused for request in requests]
        requests, is_canary = list(compress(requests, is_kept)), list(compress(is_canary, is_kept))
        batch = batch._replace(requests=requests, dead_letters=[*batch.dead_letters, *letters])
    if canary:
        events = iter(answered.events), iter(canary.events())
        answered = answered._replace(events=[next(events[n]) for n in is_canary], shares=[share, canary])
    return answered._replace(batch=batch)


def attempt(served: Served, requests: Sequence[Joined], lineup: Lineup) -> Share | None:
    """For a model on trial. None if it raises."""
    began, requests = time.monotonic(), _as_read_by(served, requests, lineup)
    try:
        return Share(served, requests, served.model.predict(requests), time.monotonic() - began)
    except Exception as error:
        logging.getLogger("deixis.trial").error(
            "%s, which is on trial, %s", served.model.name, describe_failure(error)
        )
        return None


def _serve(served: Served, requests: Sequence[Joined], lineup: Lineup) -> tuple[Share, list[DeadLetter]]:
    began, requests = time.monotonic(), _as_read_by(served, requests, lineup)
    results = predict_apart(served.model.predict, requests) if requests else []
    predictions, letters = [result for result in results if not isinstance(result, Exception)], []
    if len(predictions) < len(results):
        letters = [
            DeadLetter(request.utterance.record, "inference_failed", f"the model {describe_failure(result)}")
            for request, result in zip(requests, results, strict=True)
            if isinstance(result, Exception)
        ]
        requests = list(compress(requests, (not isinstance(result, Exception) for result in results)))
        log.error(
            "%d of %d utterances become dead letters: %s", len(letters), len(results), letters[0].message
        )
    return Share(served, requests, predictions, time.monotonic() - began), letters


def _as_read_by(served: Served, requests: Sequence[Joined], lineup: Lineup) -> Sequence[Joined]:
    """The join found as many turns as any model of the lineup reads."""
    turns = served.model.spec.turns
    return requests if turns == lineup.turns else [within_turns(request, turns) for request in requests]
