import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from models.backends import format_1
from models.backends.cuda import load_network
from models.bundle import STARTER, Bundle
from models.errors import UserError
from models.examples import Query
from models.model import Model
from models.schema import Act, Alternative, Prompt, Turn
from tests.support.batches import batch_of, tensors
from tests.support.events import BOOKS, FILMS, as_items

# Never rebuild these: they stand for what users have stored.
FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).with_name(f"format-{n}") for n in (1, 2, 3))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "bundle")


def test_a_bundle_of_format_1_is_still_served():
    requests = [Query("play the second one", as_items(items)) for items in (FILMS, BOOKS)]
    predictions = Model.load(FORMAT_1).predict(requests)
    assert [p.intent for p in predictions] == ["PlayAction<Movie>", "PlayAction<Book>"]
    assert [slot.value for slot in predictions[0].slots] == ["second", "one"]
    assert [p.referent.id for p in predictions] == ["m2", "b2"]


def test_the_gpus_network_for_format_1_computes_what_its_graph_does(generated):
    bundle = format_1.migrate(Bundle.load(FORMAT_1))
    batch = batch_of(bundle.spec, generated[:200])
    stored = format_1.Format1Backend(bundle.graph).scores(batch)
    intents, tokens = load_network(bundle)(*tensors(batch))
    tags = torch.nn.functional.pad(tokens.permute(2, 0, 1)[..., :-1], (1, 0)).softmax(2)
    real = batch.words > 0
    np.testing.assert_allclose(intents.amax(1), stored.intent_confidences, atol=1e-4)
    np.testing.assert_allclose(tags.amax(2)[real], stored.tag_confidences[real], atol=1e-4)
    np.testing.assert_array_equal(tags.argmax(2)[real], stored.tags[real])


def test_a_bundle_of_format_2_is_still_served():
    texts = ["play the second one", "play interstellar", "what is the weather"]
    predictions = Model.load(FORMAT_2).predict([Query(text, as_items(FILMS)) for text in texts])
    answers = [
        (p.intent, [slot.value for slot in p.slots], p.referent and p.referent.id) for p in predictions
    ]
    assert answers == [
        ("Play<Movie>", ["second"], "m2"),
        ("Play<Movie>", ["interstellar"], "m2"),
        ("weather", [], None),
    ]


def test_a_bundle_of_format_3_is_still_served():
    requests = [
        Query("seven", prompt=Prompt("At what time?", (Act("request", "time"),))),
        Query("yes", prompt=Prompt("Shall I book it?"), earlier=(Turn("find me a bus"),)),
        Query("great", speech={"anger": 1.0}),
        Query("find me a", alternatives=(Alternative("find me a hotel"),)),
    ]
    intents = [prediction.intent for prediction in Model.load(FORMAT_3).predict(requests)]
    assert intents == ["time", "confirm_bus", "complain", "find_hotel"]


@pytest.mark.parametrize("name", ["graph.onnx", "model.json", "manifest.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_damage_is_refused(folder, name, damage):
    damage(folder / name)
    with pytest.raises(UserError, match=name):
        Bundle.load(folder)


def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / "manifest.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(UserError, match=r"format 4.*upgrade"):
        Bundle.load(folder)


def test_the_starter_is_small_and_says_nothing_of_where_it_was_built():
    contents = b"".join(path.read_bytes() for path in STARTER.iterdir())
    assert len(contents) < 15_000_000
    assert b"network.py" not in contents
