"""Serving, with the starter model."""

import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from models.backends.batching import Batching, alike
from models.backends.cuda import load_network
from models.bundle import STARTER, Bundle
from models.errors import UserError
from models.examples import Query
from models.features.featurizer import Featurizer
from models.features.lexicon import RESERVED_WORDS
from models.model import Model
from models.schema import Item, Prompt
from tests.support.batches import batch_of, tensors
from tests.support.events import BOOKS, FILMS, as_items


def slots_of(prediction):
    return [(slot.label, slot.value) for slot in prediction.slots]


@pytest.mark.parametrize(
    ("item_type", "entity"),
    [
        *(
            (f"Onscreen_{entity}", entity)
            for entity in ("Movie", "Book", "Video", "MovieScreening", "Product", "Event")
        ),
        ("Onscreen_Music", "MusicWork"),
        ("Point_Of_Interest", "LocalBusiness"),
    ],
)
def test_the_screen_gives_a_position_its_type(starter, item_type, entity):
    screen = tuple(
        Item(f"i{n}", item_type, name) for n, name in enumerate(["Red Kite", "Low Tide", "Orchard"])
    )
    playable = entity in ("Movie", "Book", "Video", "MusicWork")
    for verb, action in [("select", "ChooseAction"), ("play", "PlayAction")][: 1 + playable]:
        (got,) = starter.predict([Query(f"{verb} the third one", screen)])
        assert (got.intent, got.referent.id) == (f"{action}<{entity}>", "i2")
        assert slots_of(got) == [("Ordinal.value", "third"), (f"{entity}.reference", "one")]


@pytest.mark.parametrize(
    ("text", "screen", "intent", "slots"),
    [
        (
            "select the first one",
            [],
            "ChooseAction<Thing>",
            [("Ordinal.value", "first"), ("Thing.reference", "one")],
        ),
        ("play harry potter", FILMS, "PlayAction<Movie>", [("Movie.name", "harry potter")]),
        ("play harry potter", BOOKS, "PlayAction<Book>", [("Book.name", "harry potter")]),
        ("play interstellar", BOOKS, "PlayAction<Movie>", [("Movie.name", "interstellar")]),
        ("what is the weather", FILMS, "SearchAction<WeatherForecast>", []),
        ("wake me up at six am", BOOKS, "CreateAction<Alarm>", [("Time.value", "six am")]),
        ("turn off the kitchen lights", [], "DeactivateAction<Light>", [("Room.name", "kitchen")]),
        ("how do i change a flat tire", [], "OutOfScope", []),
        ("", FILMS, "OutOfScope", []),
        ("?! 🎬", FILMS, "OutOfScope", []),
    ],
)
def test_things_that_people_say(starter, text, screen, intent, slots):
    (got,) = starter.predict([Query(text, as_items(screen))])
    assert (got.intent, slots_of(got)) == (intent, slots)


def test_spans_count_code_points_of_the_text_as_sent(starter):
    text = "\u200b  PLA\u0301Y\tthe  ﬁrst ONE 🎬"
    (got,) = starter.predict([Query(text, as_items(FILMS))])
    assert [(slot.value, slot.start, slot.end) for slot in got.slots] == [("ﬁrst", 14, 18), ("ONE", 19, 22)]


def test_a_result_does_not_depend_on_its_batch(starter, generated):
    crowded = tuple(Item(str(n), "Onscreen_Book", "very " * n) for n in range(300))
    requests = [*generated, Query("a! " * 660), Query("read the last one", crowded), Query("")]
    random.Random(0).shuffle(requests)
    assert starter.predict(requests) == [starter.predict([request])[0] for request in requests]
    assert starter.predict([]) == []


def test_the_onnx_graph_scores_as_torch_does(starter, generated):
    batch = batch_of(starter.spec, generated[:300])
    served = starter.backend.outputs(batch)
    intents, tokens, _ = load_network(Bundle.load(STARTER))(*tensors(batch))
    real = batch.words > 0
    np.testing.assert_allclose(served[0], intents, atol=1e-4)
    np.testing.assert_allclose(served[1].transpose(2, 0, 1)[real], tokens.permute(2, 0, 1)[real], atol=1e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_card_auto_takes_the_cpu_and_cuda_is_refused(caplog):
    caplog.set_level("INFO", "deixis")
    assert Model.load(device="auto").backend.device == "cpu"
    assert "on cpu" in caplog.text
    with pytest.raises(UserError, match="DEIXIS_DEVICE is cuda, but"):
        Model.load(device="cuda")


def test_an_unsure_answer_becomes_out_of_scope_only_where_training_had_that_intent(starter):
    request = Query("play the second one", as_items(FILMS))
    strict = replace(starter.spec, threshold=1.0)
    without = replace(
        strict, intents=tuple(intent.replace("OutOfScope", "Other") for intent in strict.intents)
    )
    refused, kept = (Model("m", spec, starter.backend).predict([request])[0] for spec in (strict, without))
    assert (refused.intent, refused.slots, refused.referent) == ("OutOfScope", (), None)
    assert (kept.intent, kept.confidence) == ("PlayAction<Movie>", refused.confidence)


def test_the_graph_skips_the_dialogue_only_where_no_row_has_any(starter):
    alone, brief = Query("seven"), Query("seven", prompt=Prompt("When"))
    network = load_network(Bundle.load(STARTER))
    for requests in ([alone, alone], [brief, brief], [alone, brief]):
        batch = batch_of(starter.spec, requests)
        assert (batch.asked.shape[1] > 1) == (len(batch.said) > 1) == (brief in requests)
        with torch.no_grad():  # Wider inputs leave nothing out.
            whole = network(*tensors(batch._replace(asked=np.pad(batch.asked, ((0, 0), (0, 1))))))[0]
        for asked in (batch.asked, batch.asked[:, :1]):  # Releases before 0.6 give the narrower.
            np.testing.assert_allclose(
                starter.backend.outputs(batch._replace(asked=asked))[0], whole, atol=1e-4
            )


@given(st.lists(st.tuples(st.integers(1, 300), st.sampled_from([0, 5, 50, 500])), max_size=60))
def test_every_row_is_in_one_batch_and_none_is_too_large(starter, sizes):
    item = Item("i", "Onscreen_Book", "Emma")
    features = Featurizer(replace(starter.spec, words=RESERVED_WORDS, variant="cnn"))(
        [Query("a " * tokens, (item,) * items) for tokens, items in sizes]
    )
    groups = list(alike(features, np.arange(len(sizes)), Batching(rows=32, overhead=20)))
    assert sorted(row for group in groups for row in set(group)) == list(range(len(sizes)))
    for group in groups:
        assert len(group) == 2 or 2 < len(group) <= 32 * 16 // max(16, *(max(sizes[row]) for row in group))
