import random
from statistics import fmean

import pytest
from msgspec.structs import replace

from models.examples import Example, LabelledSpan, Query
from models.features import hearing
from models.model import Model
from models.schema import Alternative, Prediction, Prompt, Slot
from models.training.recipe import Recipe
from models.training.trainer import train
from tests.support.events import FILMS, as_items
from tests.support.spoken import spoken

QUICK = Recipe(epochs=1, least_steps=150)


def heard(text, confidence, *others, **more):
    return Query(
        text, confidence=confidence, alternatives=tuple(Alternative(*other) for other in others), **more
    )


def accuracy(model, examples):
    return fmean(got.intent == e.intent for got, e in zip(model.predict(examples), examples, strict=True))


@pytest.mark.parametrize(
    ("request_", "shares"),
    [
        (heard("a", 0.6, ("b", 0.2)), [0.75, 0.25]),
        (heard("a", None, ("b", 0.2)), [0.8, 0.2]),
        (heard("a", 0.9, ("b",)), [0.9, 0.1]),
        (heard("a", 0.6, ("a", 0.6), ("b", 0.2), ("c", 0.0)), [0.75, 0.25]),
        (heard("a", None, ("b",)), [0.543, 0.457]),
        (heard("a", -3.5, ("b", -9e300)), [0.543, 0.457]),
        (heard("a", 0, ("b", 0)), [1]),
    ],
)
def test_each_readings_share(request_, shares):
    assert [share for _, share in hearing.readings(request_)] == pytest.approx(shares, abs=1e-3)


def test_for_a_model_that_never_saw_alternatives_they_vote(starter):
    garbled, clear, films = "whether inn bust on", "weather in boston", as_items(FILMS)
    alone, helped, doubted, chosen = starter.predict(
        [
            Query(garbled),
            heard(garbled, 0.4, (clear, 0.35)),
            heard("turn off the lights", 0.9, (clear, 0.05)),
            heard("zibble frop", 0.4, ("play interstellar", 0.4), screen=films),
        ]
    )
    assert alone.intent != helped.intent == "SearchAction<WeatherForecast>"
    assert all(garbled[slot.start : slot.end] == slot.value for slot in helped.slots)
    assert doubted.intent == "DeactivateAction<Light>"
    assert (chosen.intent, chosen.referent.id) == ("PlayAction<Movie>", "m2")


def test_sound_alikes_overrule_a_clear_text_only_if_the_recogniser_preferred_them(starter):
    asked = {"prompt": Prompt("Shall I book it?")}
    requests = [
        heard("no", None, ("go ahead",), ("ok",), ("go on",), **asked),
        heard("no", 0.1, ("ok", 0.8), **asked),
    ]
    assert [got.intent for got in starter.predict(requests)] == [
        "DenyAction<Dialogue>",
        "ConfirmAction<Dialogue>",
    ]


def test_a_slot_is_dropped_if_the_winning_reading_has_nothing_like_it():
    date, film = (Slot(label, "june", 0, 4, 1) for label in ("date", "film"))
    readings = [Prediction("when", 0.5, [date], None), Prediction("choose", 0.99, [film], None)]
    assert hearing.vote(readings, [0.5, 0.5]).slots == []
    assert hearing.vote(readings, [0.9, 0.1]).slots == [date]


def test_alternatives_that_agree_on_nothing_leave_a_clear_request_in_scope(starter):
    (got,) = starter.predict([heard("stop", None, ("top",), ("shop",), ("stock",), ("step",), ("stomp",))])
    assert got.intent == "StopAction<Dialogue>"


def test_a_model_trained_with_alternatives_follows_their_confidences_and_keeps_slots_on_the_text():
    rng, commands = random.Random(0), ["open", "close", "lock"]

    def example():
        meant, other = rng.sample(commands, 2)
        others = rng.sample(
            [Alternative(f"{meant} the door", 0.4), Alternative(f"{other} the door", 0.05)], 2
        )
        slots = (LabelledSpan("thing", 11, 15),)
        return Example(
            "mumble the door", confidence=0.45, alternatives=tuple(others), intent=meant, slots=slots
        )

    examples = [example() for _ in range(400)]
    model = Model.open(train("m", examples[:300], None, {}, QUICK, "cpu"), "cpu")
    assert model.spec.alternatives
    assert accuracy(model, examples[300:]) == 1
    requests = [*examples[300:], heard("door", None, ("",), ("a b " * 500,)), Query("open the door")]
    answers = model.predict(requests)
    assert {slot.value for answer in answers[:100] for slot in answer.slots} == {"door"}
    assert answers == [model.predict([request])[0] for request in requests]


def test_speech_is_fused_with_the_words_and_may_be_missing_or_wild():
    model, test = Model.open(train("m", spoken(1000, 0), None, {}, QUICK, "cpu"), "cpu"), spoken(500, 1)
    assert accuracy(model, test) > 0.92
    silent = [replace(example, speech=None) for example in test]
    assert 0.6 < accuracy(model, silent) < 0.75
    odd = [None, {}, {"anger": None}, {"unheard of": 1.0}]
    assert len({answer.confidence for answer in model.predict([Query("great", speech=s) for s in odd])}) == 1
    assert model.predict([Query("great", speech={"anger": 1e308})])[0].intent == "complain"
