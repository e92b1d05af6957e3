"""Two models on the same labelled examples. A sample weighs the inverse of its inclusion probability."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import UNSET, Struct

from models.evaluation import same_referent
from models.examples import Example
from models.schema import Prediction, spans
from models.tally import SEGMENTS, Segment
from stream.quality.scores import Mention, slot_mentions

Figure = Literal["intent_f1", "slot_f1", "referent_accuracy"]
_FIGURES: tuple[Figure, ...] = "intent_f1", "slot_f1", "referent_accuracy"
_ROUNDING = 1e-9


class Compared(Struct, frozen=True):
    """One micro-averaged figure, from 0 to 1."""

    segment: Segment
    figure: Figure
    examples: int
    old: float
    new: float
    is_worse: bool


def compare(
    examples: Sequence[Example], old: Sequence[Prediction], new: Sequence[Prediction], tolerance: float
) -> Iterator[Compared]:
    """A figure that no example is labelled for is left out."""
    for segment in SEGMENTS:
        for figure in _FIGURES:
            rows = [
                row
                for row in zip(examples, old, new, strict=True)
                if row[0].is_contextual == (segment == "contextual") and _is_labelled(row[0], figure)
            ]
            if rows:
                before = _f1([(example, answer) for example, answer, _ in rows], figure)
                after = _f1([(example, answer) for example, _, answer in rows], figure)
                yield Compared(
                    segment, figure, len(rows), before, after, after < before - tolerance - _ROUNDING
                )


def _is_labelled(example: Example, figure: Figure) -> bool:
    if figure == "referent_accuracy":
        return example.referent is not UNSET
    return figure == "intent_f1" or example.slots is not None


def _f1(pairs: Sequence[tuple[Example, Prediction]], figure: Figure) -> float:
    right = total = 0.0
    for example, answer in pairs:
        for mention in _mentions(example, answer, figure):
            right += 2 * mention.right / (example.inclusion_probability or 1)
            total += (mention.predicted + mention.expected) / (example.inclusion_probability or 1)
    return right / total if total else 1.0


def _mentions(example: Example, answer: Prediction, figure: Figure) -> Sequence[Mention]:
    if figure == "slot_f1":
        return slot_mentions(spans(answer.slots), spans(example.slots or ()))
    if figure == "intent_f1":
        return [Mention("", answer.intent == example.intent, 1, 1)]
    return [Mention("", same_referent(example, answer), 1, 1)]
