import pytest

from models.evaluation import F1, Confusion, LabelFigures, evaluate, mistakes
from models.examples import Example, LabelledSpan
from models.schema import Prediction, Referent, Slot
from models.tables import comparison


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
    assert contextual.intents["a"] == LabelFigures(
        expected=3, predicted=2, precision=1, recall=2 / 3, f1=4 / 5
    )
    assert contextual.intent_confusions == [Confusion("a", "b", 1)]
    assert set(contextual.slot_confusions) == {
        Confusion(None, "name", 1),
        Confusion("name", None, 1),
        Confusion(None, "count", 1),
    }
    assert (contextual.frame_accuracy, contextual.referent_accuracy) == pytest.approx((1 / 3, 1 / 2))
    assert (rest.slot_f1, rest.frame_accuracy, rest.referent_accuracy) == (F1(None, None), 1, None)
    assert report["all"].examples == 4
    wrong = [(found["example"], found["wrong"]) for found in mistakes(*zip(*pairs, strict=True))]
    assert wrong == [(2, ["slots", "referent"]), (3, ["intent"])]


def test_calibration_error_is_the_mean_gap_over_bins():
    answers = [("a", 0.9), ("b", 0.9), ("a", 0.25), ("b", 0.25), ("b", 0.25), ("b", 0.25)]
    predictions = [Prediction(intent, confidence, (), None) for intent, confidence in answers]
    error = evaluate([Example("", intent="a")] * 6, predictions)["all"].calibration_error
    assert error == pytest.approx(2 / 6 * (0.9 - 0.5) + 4 / 6 * (0.25 - 0.25))


def test_a_comparison_gives_means_over_seeds_and_gains_over_the_first():
    def report(right):
        predictions = [Prediction("a" if n < right else "b", 1, (), None) for n in range(10)]
        return evaluate([Example("", intent="a", contextual=True)] * 10, predictions)

    table = comparison({"baseline": [report(4), report(6)], "match": [report(8), report(8)]})
    baseline, match = (line.split() for line in table.splitlines()[2:4])
    assert (baseline[:2], match[:3]) == (["baseline", "50.0"], ["match", "80.0", "(+60.0%)"])
