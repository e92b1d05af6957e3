"""What the recogniser says besides the words: other readings, and numbers measured in the audio.

A model that was trained with alternatives reads their words beside the text's (`doubts`). While any model's
answer is unsettled, each alternative takes a turn as the text, and they vote.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from operator import itemgetter

import numpy as np
from msgspec.structs import replace

from models.arrays import PAD, Floats, Ragged, pair_bucket
from models.bundle import Spec
from models.examples import Query
from models.schema import OUT_OF_SCOPE, Alternative, Prediction, Request

MOST_READINGS = 10
_SETTLED = 0.9  # A text with this much confidence is clear.
_BY_ORDER = 0.25
_LEAST_SHARE = 0.01
_NONSENSE = 0.2  # How much a reading that makes no sense counts, beside one that is clear.
_TERMS = 1 << 32  # More than there are words and pairs.
_FURTHEST = 5  # Standard deviations.


def readings(request: Request) -> list[tuple[str, float]]:
    """The text and then each alternative, with its share of the recogniser's belief."""
    others = [other for other in request.alternatives or () if other.text != request.text]
    others = others[: MOST_READINGS - 1]
    weights = _weights(request.confidence, [other.confidence for other in others])
    total = sum(weights)
    likely = [
        (o.text, w / total) for o, w in zip(others, weights[1:], strict=True) if w > _LEAST_SHARE * total
    ]
    return [(request.text, 1 - sum(share for _, share in likely)), *likely]


def _weights(own: float | None, others: Sequence[float | None]) -> list[float]:
    """Confidences that are missing, or are not from 0 to 1, are made up from the order."""
    by_order = [(rank + 1) ** -_BY_ORDER for rank in range(1 + len(others))]
    given = [value for value in others if value is not None and 0 <= value <= 1]
    own = own if own is not None and 0 < own <= 1 else None
    if len(given) == len(others):
        return [own or max([1 - sum(given), *given]), *given]
    if own:
        return [own, *(min(own, (1 - own) * weight / sum(by_order[1:])) for weight in by_order[1:])]
    return by_order


def doubts(
    requests: Sequence[Request], words_of: Callable[[Sequence[str]], Ragged], spec: Spec
) -> tuple[Ragged, Floats]:
    """For each request, the terms that its readings disagree on, and how much of each to add to the text.

    A term is a word's id, or a pair's bucket counted on from the last word. Its weight is the root of the
    share of readings that have it, less 1 if the text does. Weights are sixteenths, so their sums are exact.
    """
    heard = [readings(request) if request.alternatives else [] for request in requests]
    counts = np.array(list(map(len, heard)), int)
    values, starts, lengths = words_of([text for found in heard for text, _ in found])
    words, before = values[:-1], np.roll(values, 1).astype(int)
    before[starts] = PAD
    terms = np.stack([words, len(spec.words) + pair_bucket(before[:-1], words, spec.widths.pairs)])
    reading, term = np.divmod(np.unique(np.repeat(np.arange(len(lengths)), lengths) * _TERMS + terms), _TERMS)
    owner = np.repeat(np.arange(len(heard)), counts)[reading]
    distinct, places = np.unique(owner * _TERMS + term, return_inverse=True)
    shares = np.bincount(places, np.array([share for found in heard for _, share in found])[reading])
    in_text = np.bincount(places, reading == (counts.cumsum() - counts)[owner])
    weights = (16 * (np.sqrt(shares) - in_text)).round().astype(np.float32) / 16
    owner, term = np.divmod(distinct[weights != 0], _TERMS)
    sizes = np.bincount(owner, minlength=len(heard)).astype(np.int32)
    return Ragged.from_lengths(term.astype(np.int32), sizes), np.append(weights[weights != 0], np.float32(0))


def worth_reading(
    request: Request, prediction: Prediction, spec: Spec
) -> tuple[list[Query], list[float]] | None:
    """The request with each alternative as its text, and every reading's share. None if it is settled."""
    found = readings(request)
    # Any word has sound-alikes, so they overrule a clear text only if the recogniser preferred one.
    is_clear = prediction.confidence >= _SETTLED and prediction.intent != OUT_OF_SCOPE
    if len(found) == 1 or (is_clear and (spec.alternatives or found[0] == max(found, key=itemgetter(1)))):
        return None
    asked = Query(
        "",
        tuple(request.screen or ()),
        request.prompt,
        earlier=tuple(request.earlier or ()),
        alternatives=tuple(starmap(Alternative, found)),
        speech=request.speech,
    )
    return [replace(asked, text=text, confidence=share) for text, share in found[1:]], [s for _, s in found]


def vote(predictions: Sequence[Prediction], shares: Sequence[float]) -> Prediction:
    """The intent that the readings support most, with the referent of its likeliest.

    Its confidence is its supporters', less as its nearest rival gains on it. Nonsense among the alternatives
    says nothing against a text that makes sense. Slots are the text's, if that reading has their labels too.
    """
    votes: dict[str, list[tuple[float, Prediction]]] = defaultdict(list)
    for prediction, share in zip(predictions, shares, strict=True):
        if prediction.intent != OUT_OF_SCOPE:
            votes[prediction.intent].append(
                (share * (_NONSENSE + (1 - _NONSENSE) * prediction.confidence), prediction)
            )
        elif predictions[0].intent == OUT_OF_SCOPE:
            votes[OUT_OF_SCOPE].append((share * _NONSENSE, prediction))

    def support(voters: list[tuple[float, Prediction]]) -> float:
        return sum(weight * prediction.confidence for weight, prediction in voters)

    winners, rivals, *_ = *sorted(votes.values(), key=support, reverse=True), []
    _, likeliest = max(winners, key=itemgetter(0))
    confidence = support(winners) / (sum(weight for weight, _ in winners) + support(rivals))
    labels = {slot.label for slot in likeliest.slots}
    slots = [slot for slot in predictions[0].slots if slot.label in labels]
    return replace(likeliest, confidence=confidence, slots=slots)


def speech_features(requests: Sequence[Request], scales: Mapping[str, tuple[float, float]]) -> Floats:
    """[rows, 2 * names]: each number in standard deviations from its mean, then 1 for each that was given."""
    if not scales:
        return np.zeros((len(requests), 1), np.float32)
    values = np.array([list(map((request.speech or {}).get, scales)) for request in requests], float)
    means, spreads = np.array(list(scales.values())).T
    reach = _FURTHEST * spreads
    standard = (values.reshape(-1, len(scales)).clip(means - reach, means + reach) - means) / spreads
    return np.hstack([np.nan_to_num(standard), ~np.isnan(standard)], dtype=np.float32)
