"""What a stretch of traffic was like, as counts that add up across batches and workers.

Each count is of the requests that have one trait. A trait is named by the model's own labels or by this
module, never by anything that a device sent.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, compress
from operator import attrgetter, not_
from typing import Annotated, Literal, Protocol, get_args

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from models.arrays import Ints
from models.examples import Query
from models.schema import Prediction, Request, spans

Segment = Literal["contextual", "non_contextual"]
SEGMENTS: tuple[Segment, ...] = get_args(Segment)
OTHER = "(other)"

CONFIDENCES = (0.5, 0.8, 0.95, 0.99)
_UNSURE = 0.8  # A new topic shows as unsure answers of the nearest intents.
_LENGTHS = (2, 4, 7, 11, 16)
_RECOGNISED = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9)

_Count = Annotated[float, Meta(ge=0, le=1e15)]
_INTENT, _CONFIDENCE, _SLOTS, _LABEL, _REFERENT, _TEXT, _SCREEN, _PROMPT = map(
    attrgetter, ("intent", "confidence", "slots", "label", "referent", "text", "screen", "prompt")
)


class Answerer(Protocol):
    """As much of a `Model` as counting needs."""

    name: str
    item_types: tuple[str, ...]

    def predict(self, requests: Sequence[Request]) -> list[Prediction]: ...

    def count_words(self, texts: Sequence[str]) -> tuple[Ints, Ints]: ...


class Counted(Struct):
    of: _Count  # The requests for which the feature is known.
    having: dict[str, _Count]  # By trait. Those that no request had may be left out.


Tally = dict[str, Counted]  # By feature.


def add(total: Tally, more: Tally) -> None:
    for feature, counted in more.items():
        into = total.setdefault(feature, Counted(0, {}))
        into.of += counted.of
        for trait, count in counted.having.items():
            into.having[trait] = into.having.get(trait, 0) + count


def add_each[Key](totals: dict[Key, Tally], more: Mapping[Key, Tally]) -> None:
    for key, tally in more.items():
        add(totals.setdefault(key, {}), tally)


def segment_of(request: Request) -> Segment:
    """By what can be seen when serving. Whether the context was relevant is not known then."""
    return "contextual" if request.screen or request.prompt else "non_contextual"


def by_segment(requests: Sequence[Request]) -> dict[Segment, list[bool]]:
    """Which of the requests each has, as `segment_of` would say. An empty segment is left out."""
    has_context = [bool(request.screen or request.prompt) for request in requests]
    masks = zip(SEGMENTS, (has_context, list(map(not_, has_context))), strict=True)
    return {segment: mask for segment, mask in masks if any(mask)}


def count(model: Answerer, requests: Sequence[Request], predictions: Sequence[Prediction]) -> Tally:
    return count_intents(predictions) | count_the_rest(model, requests, predictions)


def count_intents(predictions: Sequence[Prediction]) -> Tally:
    return {
        "intent": Counted(len(predictions), dict(Counter(map(_INTENT, predictions)))),
        "expected_right": Counted(len(predictions), {"intent": sum(map(_CONFIDENCE, predictions))}),
    }


def count_the_rest(model: Answerer, requests: Sequence[Request], predictions: Sequence[Prediction]) -> Tally:
    total = len(requests)
    confidences = np.fromiter(map(_CONFIDENCE, predictions), float, total)
    heard = np.array([sure for sure in map(_CONFIDENCE, requests) if sure is not None])
    words, unknown = model.count_words(list(map(_TEXT, requests)))
    screens = list(filter(None, map(_SCREEN, requests)))
    types = Counter[str]()
    for item_type, times in Counter([screen[0].type for screen in screens]).items():
        types[item_type if item_type in model.item_types else OTHER] += times
    slots = chain.from_iterable({*map(_LABEL, found)} for found in map(_SLOTS, predictions) if found)
    features: dict[str, tuple[int, Mapping[str, float]]] = {
        "unsure_intent": (total, Counter(map(_INTENT, compress(predictions, confidences < _UNSURE)))),
        "slot": (total, Counter(slots)),
        "confidence": (total, _under(confidences, CONFIDENCES)),
        "unknown_words": (total, {"any": _sum(unknown > 0), "a third": _sum(3 * unknown >= words.clip(1))}),
        "length": (total, _under(words, _LENGTHS)),
        "recogniser": (len(heard), _under(heard, _RECOGNISED)),
        "screen_type": (len(screens), types),
        "referent": (len(screens), {"found": sum(map(bool, map(_REFERENT, predictions)))}),
        "context": (total, {"screen": len(screens), "prompt": sum(map(bool, map(_PROMPT, requests)))}),
    }
    return {feature: Counted(of, dict(having)) for feature, (of, having) in features.items() if of}


def without_context(model: Answerer, requests: Sequence[Request]) -> list[Prediction]:
    return model.predict(
        [
            Query(r.text, confidence=r.confidence, alternatives=tuple(r.alternatives or ()), speech=r.speech)
            for r in requests
        ]
    )


def context_effect(given: Sequence[Prediction], without: Sequence[Prediction]) -> Tally:
    """How often the context changed the intent, and how often any part of the answer."""
    pairs = list(zip(given, without, strict=True))
    changed: dict[str, float] = {
        "intent": sum(one.intent != other.intent for one, other in pairs),
        "answer": sum(_gist(one) != _gist(other) for one, other in pairs),
    }
    return {"context_effect": Counted(len(pairs), changed)} if pairs else {}


def count_examples(model: Answerer, examples: Sequence[Request]) -> dict[Segment, Tally]:
    tallies = {}
    for segment, mask in by_segment(examples).items():
        own = list(compress(examples, mask))
        predictions = model.predict(own)
        tallies[segment] = count(model, own, predictions)
        if segment == "contextual":
            tallies[segment] |= context_effect(predictions, without_context(model, own))
    return tallies


def under(edge: float) -> str:
    return f"under {edge}"


def _under(values: NDArray[np.float64] | NDArray[np.int32], edges: Sequence[float]) -> dict[str, int]:
    return dict(zip(map(under, edges), np.sort(values).searchsorted(edges).tolist(), strict=True))


def _sum(flags: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(flags))


def _gist(answer: Prediction) -> object:
    return answer.intent, spans(answer.slots), answer.referent
