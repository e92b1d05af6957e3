"""Scores of predictions against labelled examples. Slots count only with their exact span and label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec import UNSET, Struct

from models.examples import Example
from models.schema import Prediction

Pair = tuple[Example, Prediction]
_Labelled = set[tuple[str, int, int]]


class F1(Struct, frozen=True):
    """From 0 to 1; None with nothing to score. Macro is the mean over labels expected or predicted."""

    micro: float | None
    macro: float | None


class Figures(Struct, frozen=True):
    examples: int
    intent_f1: F1
    slot_f1: F1
    frame_accuracy: float | None  # The intent and every slot are right.
    referent_accuracy: float | None  # Among examples that say which item was meant, or that none was.


def evaluate(examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Figures]:
    pairs = list(zip(examples, predictions, strict=True))
    return {
        "contextual": figures([pair for pair in pairs if pair[0].is_contextual]),
        "non_contextual": figures([pair for pair in pairs if not pair[0].is_contextual]),
        "all": figures(pairs),
    }


def figures(pairs: Sequence[Pair]) -> Figures:
    intents = [({(wanted.intent, 0, 0)}, {(got.intent, 0, 0)}) for wanted, got in pairs]
    slots = [(_spans(wanted), set() if wanted.slots is None else _spans(got)) for wanted, got in pairs]
    return Figures(
        examples=len(pairs),
        intent_f1=_f1(intents),
        slot_f1=_f1(slots),
        frame_accuracy=_mean([i[0] == i[1] and s[0] == s[1] for i, s in zip(intents, slots, strict=True)]),
        referent_accuracy=_mean(
            [
                wanted.referent == (got.referent.id if got.referent else None)
                for wanted, got in pairs
                if wanted.referent is not UNSET
            ]
        ),
    )


def as_table(report: dict[str, Figures]) -> str:
    lines = [
        f"{'':16}{'':>9}{'intent F1':>16}{'slot F1':>16}{'accuracy':>19}",
        f"{'':16}{'examples':>9}{'micro':>8}{'macro':>8}{'micro':>8}{'macro':>8}{'frame':>9}{'referent':>10}",
    ]
    for segment, row in report.items():
        values = (row.intent_f1.micro, row.intent_f1.macro, row.slot_f1.micro, row.slot_f1.macro)
        cells = [
            "-" if v is None else f"{100 * v:.1f}"
            for v in (*values, row.frame_accuracy, row.referent_accuracy)
        ]
        lines.append(
            "{:16}{:9}{:>8}{:>8}{:>8}{:>8}{:>9}{:>10}".format(segment.replace("_", "-"), row.examples, *cells)
        )
    return "\n".join(lines)


def _spans(frame: Example | Prediction) -> _Labelled:
    return {(slot.label, slot.start, slot.end) for slot in frame.slots or ()}


def _f1(pairs: Iterable[tuple[_Labelled, _Labelled]]) -> F1:
    hits: Counter[str] = Counter()
    mentions: Counter[str] = Counter()
    for wanted, got in pairs:
        hits.update(label for label, _, _ in wanted & got)
        mentions.update(label for label, _, _ in (*wanted, *got))
    if not mentions:
        return F1(None, None)
    return F1(
        2 * hits.total() / mentions.total(), fmean(2 * hits[label] / n for label, n in mentions.items())
    )


def _mean(outcomes: Sequence[bool]) -> float | None:
    return fmean(outcomes) if outcomes else None
