import pytest

from models.evaluation import F1, evaluate
from models.examples import Example, LabelledSpan
from models.schema import Prediction, Referent, Slot


def test_figures_worked_out_by_hand():
    span, slot = LabelledSpan("name", 0, 4), Slot("name", "dune", 0, 4, 1)
    pairs = [
        (
            Example("dune two", intent="a", slots=(span,), contextual=True, referent="m1"),
            Prediction("a", 1, [slot], Referent("m1", 1, "", "")),
        ),
        (
            Example(
                "dune two", intent="a", slots=(LabelledSpan("name", 0, 8),), contextual=True, referent="m1"
            ),
            Prediction("a", 1, [slot, Slot("count", "two", 5, 8, 1)], None),
        ),
        (Example("dune", intent="a", slots=(), contextual=True), Prediction("b", 1, [], None)),
        (Example("dune", intent="b"), Prediction("b", 1, [slot], None)),  # Its slots are not labelled.
    ]
    report = evaluate(*zip(*pairs, strict=True))
    contextual, rest = report["contextual"], report["non_contextual"]
    assert (contextual.intent_f1.micro, contextual.intent_f1.macro) == pytest.approx((2 / 3, (4 / 5 + 0) / 2))
    assert contextual.slot_f1 == F1(micro=2 / 5, macro=(2 / 4 + 0) / 2)
    assert (contextual.frame_accuracy, contextual.referent_accuracy) == pytest.approx((1 / 3, 1 / 2))
    assert (rest.slot_f1, rest.frame_accuracy, rest.referent_accuracy) == (F1(None, None), 1, None)
    assert report["all"].examples == 4
