import random

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from models.evaluation import evaluate
from models.examples import Example, LabelledSpan
from models.tally import SEGMENTS
from stream.core.durations import DAY, HOUR
from stream.quality.books import ALL
from stream.quality.records import Label, Raw
from stream.quality.sampling import Sampler
from tests.support.events import T0
from tests.support.monitoring import add, label, sample
from tests.support.surveys import generated_answers, survey


def today(books, model=ALL):
    return books.figures(T0 - DAY, T0)[model]


def offline(requests, answers, labels):
    examples = [
        Example(r.text, r.screen, r.prompt, intent=one.intent, slots=one.spans, referent=one.referent)
        for r, one in zip(requests, labels, strict=True)
    ]
    return evaluate(examples, answers)


def sample_into(books, model, reference, requests, answers, rate):
    sampler = Sampler(model, dict.fromkeys(SEGMENTS, rate), reference)
    add(books, *(sample for _, sample in sampler.sample(requests, answers, T0)), sampler.take_tally(T0))


def test_with_everything_sampled_the_figures_are_those_of_evaluate(books, starter, reference, traffic):
    requests, answers, labels = (part[:3000] for part in traffic)
    labels = [replace(one, slots=UNSET) if n % 5 == 0 else one for n, one in enumerate(labels[:2000])]
    add(books, *labels[:700])  # Before their samples.
    sample_into(books, starter, reference, requests, answers, 1)
    add(books, *labels[500:])
    for segment, wanted in offline(requests[:2000], answers[:2000], labels).items():
        got = today(books)[segment]
        assert got.labelled == wanted.examples
        for scores, f1, each in (
            (got.intent, wanted.intent_f1, wanted.intents),
            (got.slot, wanted.slot_f1, wanted.slots),
        ):
            assert (scores.micro.value, scores.macro.value) == pytest.approx((f1.micro, f1.macro))
            assert len(scores.labels) > 5
            for name, one in scores.labels.items():
                assert (one.f1.value, one.precision, one.recall) == pytest.approx(
                    (each[name].f1, each[name].precision, each[name].recall)
                )
        assert (got.referent_accuracy and got.referent_accuracy.value) == pytest.approx(
            wanted.referent_accuracy
        )
    assert today(books)["all"].coverage == pytest.approx(2 / 3)


def test_weights_undo_the_boost_of_unsure_answers(books, starter, reference, traffic):
    sample_into(books, starter, reference, *traffic[:2], 0.1)
    add(books, *traffic[2])
    truth, got = offline(*traffic)["all"], today(books)["all"]
    outcomes = books.ledger.outcomes(0, T0)
    unweighted = (
        sum(n for outcome, n in outcomes.items() if outcome.predicted == outcome.expected) / got.labelled
    )
    assert unweighted < truth.intent_f1.micro - 0.05
    assert got.intent.micro.low < truth.intent_f1.micro < got.intent.micro.high < got.intent.micro.low + 0.04
    assert got.slot.micro.low < truth.slot_f1.micro < got.slot.micro.high


@pytest.mark.parametrize("rate", [0, 0.2, 1])
def test_a_new_sample_rate_moves_no_figure_before_its_labels_come(rate, books, starter, reference, traffic):
    sample_into(books, starter, reference, traffic[0][:5000], traffic[1][:5000], 0.05)
    add(books, *traffic[2][:5000])
    before = today(books)["all"]
    sample_into(books, starter, reference, traffic[0][5000:6000], traffic[1][5000:6000], rate)
    assert (before.answers, today(books)["all"].answers) == (5000, 6000)
    assert today(books)["all"].intent == before.intent


@pytest.mark.parametrize(("more", "time"), [({"labelled_at": T0 + 9 * HOUR}, T0), ({}, 1000 * T0)])
def test_a_label_from_a_wrong_clock_can_be_corrected(more, time, books):
    add(books, *(sample(f"u{n}") for n in range(20)))
    add(books, *(label(f"u{n}", "Stop", **more) for n in range(20)), time=time)
    add(books, *(label(f"u{n}") for n in range(20)), time=T0 + 1)
    assert today(books)["all"].intent.micro.value == 1


def test_over_many_surveys_it_is_unbiased_covered_and_beats_uniform_sampling():
    answers = generated_answers(seed=0, each=100)
    micro, macro, _ = survey(answers, 150, seed=0)
    _, uniform_macro, _ = survey(answers, 50, seed=0, uniform=True)
    assert abs(micro.bias) < 0.2
    assert 91 <= micro.covered <= 99
    assert macro.error < uniform_macro.error / 2


def test_labels_that_come_twice_corrected_or_for_no_sample(books):
    add(books, *(sample(f"u{n}") for n in range(40)), sample("u0", intent="A repeat"))
    add(books, *(label(f"u{n}", "Stop" if n < 10 else "Play") for n in [*range(20)] * 2), label("nobody's"))
    add(books, label("u25", "Stop", device_id="another"))
    assert (today(books)["all"].intent.micro.value, today(books)["all"].coverage) == (0.5, 0.5)
    assert books.ledger.unmatched() == 2
    add(books, *(label(f"u{n}") for n in range(5)), time=T0 + 5)
    add(books, label("u0", "Stop"), time=T0 + 4)  # From a partition that was read later.
    add(books, label("u1", "Stop", labelled_at=T0 + 1), time=T0 + 9)  # An old file, imported again.
    assert today(books)["all"].intent.micro.value == 0.75


def test_a_label_without_slots_says_nothing_of_them_and_an_empty_list_says_none(books):
    add(books, *(sample(f"u{n}", slots=[("name", 5, 9)]) for n in range(60)))
    add(books, *(label(f"u{n}") for n in range(60)))
    assert (today(books)["all"].intent.micro.value, today(books)["all"].slot.micro) == (1, None)
    add(
        books,
        *(label(f"u{n}", slots=(LabelledSpan("name", 5, 9),) * (n % 2)) for n in range(30)),
        time=T0 + 1,
    )
    assert today(books)["all"].slot.micro.value == pytest.approx(2 / 3)


def test_the_window_is_by_prediction_time_and_models_are_apart_and_together(books):
    add(books, *(sample(f"old{n}", predicted_at=T0 - DAY - 1) for n in range(30)))
    add(books, *(sample(f"a{n}", predicted_at=T0 - 23 * HOUR) for n in range(30)))
    add(books, *(sample(f"b{n}", intent="Stop", model="m-2") for n in range(90)))
    add(books, *(label(f"{kind}{n}") for kind in ("old", "a", "b") for n in range(90)))
    assert [today(books, model)["all"].intent.micro.value for model in (ALL, "m-1", "m-2")] == [0.25, 1, 0]


def test_thin_support_is_no_data_and_the_estimate_needs_no_labels(books, starter, reference, traffic):
    requests, answers, labels = (part[:500] for part in traffic)
    sample_into(books, starter, reference, requests, answers, 1)
    add(books, *random.Random(0).sample(labels, 19))
    got = today(books)["all"]
    assert (got.intent.micro, got.slot.macro, got.referent_accuracy, got.intent.labels) == (
        None,
        None,
        None,
        {},
    )
    assert got.estimated_accuracy == pytest.approx(sum(answer.confidence for answer in answers) / 500)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "no value"),
        (b"secret words", "JSON"),
        (
            b'{"utterance_id": "u", "device_id": "d", "intent": "i", "labelled_at": 1798761600}',
            "milliseconds",
        ),
        (b'{"utterance_id": "u", "device_id": "d"}', "intent"),
        (b'{"utterance_id": "u", "device_id": "d", "intent": "i", "format": 2}', "upgrade"),
        (
            b'{"utterance_id":"u","device_id":"d","intent":"i","slots":[{"label":"secret","start":3,"end":1}]}',
            "start",
        ),
        (
            b'{"utterance_id": "u", "device_id": "d", "intent": "i", "x": '
            + b"[" * 5000
            + b"]" * 5000
            + b"}",
            "nested",
        ),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_bad_label_is_named_without_its_text(books, value, cause):
    ((place, error),) = books.add(Label, [Raw(value, T0, 7)])
    assert (place, cause in str(error), "secret" in str(error)) == (7, True, False)
