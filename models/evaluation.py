"""Scores of predictions against labelled examples. Slots count only with their exact span and label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import msgspec
from msgspec import UNSET, Struct

from models.examples import Example
from models.schema import Prediction, Span, spans

Pair = tuple[Example, Prediction]
_Labelled = set[Span]

_BINS = 15
_CONFUSIONS = 10


class F1(Struct, frozen=True):
    """From 0 to 1; None with nothing to score. Macro is the mean over labels expected or predicted."""

    micro: float | None
    macro: float | None


class LabelFigures(Struct, frozen=True):
    expected: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float


class Confusion(Struct, frozen=True):
    expected: str | None  # For slots, None is a span that had no label.
    predicted: str | None
    count: int


class Figures(Struct, frozen=True):
    examples: int
    intent_f1: F1
    slot_f1: F1
    frame_accuracy: float | None  # The intent and every slot are right.
    referent_accuracy: float | None  # Among examples that say which item was meant, or that none was.
    calibration_error: float | None  # The mean gap between confidence and intent accuracy, over equal bins.
    intents: dict[str, LabelFigures]
    slots: dict[str, LabelFigures]
    intent_confusions: list[Confusion]  # The commonest.
    slot_confusions: list[Confusion]


def evaluate(examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Figures]:
    pairs = list(zip(examples, predictions, strict=True))
    return {
        "contextual": figures([pair for pair in pairs if pair[0].is_contextual]),
        "non_contextual": figures([pair for pair in pairs if not pair[0].is_contextual]),
        "all": figures(pairs),
    }


def figures(pairs: Sequence[Pair]) -> Figures:
    intents = [({(wanted.intent, 0, 0)}, {(got.intent, 0, 0)}) for wanted, got in pairs]
    slots = [_slots(*pair) for pair in pairs]
    by_intent, by_slot = _by_label(intents), _by_label(slots)
    return Figures(
        examples=len(pairs),
        intent_f1=_f1(by_intent),
        slot_f1=_f1(by_slot),
        frame_accuracy=_mean([i[0] == i[1] and s[0] == s[1] for i, s in zip(intents, slots, strict=True)]),
        referent_accuracy=_mean([same_referent(*pair) for pair in pairs if pair[0].referent is not UNSET]),
        calibration_error=_calibration_error(pairs),
        intents=by_intent,
        slots=by_slot,
        intent_confusions=_confusions(intents),
        slot_confusions=_confusions(slots),
    )


def mistakes(examples: Sequence[Example], predictions: Sequence[Prediction]) -> Iterator[dict[str, object]]:
    """Each example that was answered wrongly, still an example, with what was `wrong` and `predicted`."""
    for number, (wanted, got) in enumerate(zip(examples, predictions, strict=True), start=1):
        wanted_slots, got_slots = _slots(wanted, got)
        is_right = {
            "intent": wanted.intent == got.intent,
            "slots": wanted_slots == got_slots,
            "referent": wanted.referent is UNSET or same_referent(wanted, got),
        }
        if wrong := [part for part, right in is_right.items() if not right]:
            yield {"example": number, "wrong": wrong, **msgspec.to_builtins(wanted), "predicted": got}


def same_referent(wanted: Example, got: Prediction) -> bool:
    return wanted.referent == (got.referent.id if got.referent else None)


def _slots(wanted: Example, got: Prediction) -> tuple[_Labelled, _Labelled]:
    if wanted.slots is None:
        return set(), set()
    return set(spans(wanted.slots)), set(spans(got.slots))


def _by_label(pairs: Sequence[tuple[_Labelled, _Labelled]]) -> dict[str, LabelFigures]:
    expected = Counter(label for wanted, _ in pairs for label, _, _ in wanted)
    predicted = Counter(label for _, got in pairs for label, _, _ in got)
    hits = Counter(label for wanted, got in pairs for label, _, _ in wanted & got)
    return {
        label: LabelFigures(
            expected[label],
            predicted[label],
            precision=hits[label] / predicted[label] if predicted[label] else None,
            recall=hits[label] / expected[label] if expected[label] else None,
            f1=2 * hits[label] / (expected[label] + predicted[label]),
        )
        for label in sorted(expected | predicted)
    }


def _f1(labels: dict[str, LabelFigures]) -> F1:
    """The micro average is the macro one with each label weighted by its mentions."""
    if not labels:
        return F1(None, None)
    scores = [label.f1 for label in labels.values()]
    return F1(fmean(scores, [label.expected + label.predicted for label in labels.values()]), fmean(scores))


def _confusions(pairs: Iterable[tuple[_Labelled, _Labelled]]) -> list[Confusion]:
    counts: Counter[tuple[str | None, str | None]] = Counter()
    for wanted, got in pairs:
        missed, extra = (
            {(start, end): label for label, start, end in s} for s in (wanted - got, got - wanted)
        )
        counts.update((missed.get(span), extra.get(span)) for span in sorted(missed | extra))
    return [Confusion(*labels, count) for labels, count in counts.most_common(_CONFUSIONS)]


def _calibration_error(pairs: Sequence[Pair]) -> float | None:
    gaps: dict[int, float] = defaultdict(float)
    for wanted, got in pairs:
        gaps[min(int(got.confidence * _BINS), _BINS - 1)] += got.confidence - (wanted.intent == got.intent)
    return sum(map(abs, gaps.values())) / len(pairs) if pairs else None


def _mean(outcomes: Sequence[bool]) -> float | None:
    return fmean(outcomes) if outcomes else None
