import json
import shutil
from pathlib import Path

import pytest

from models.bundle import STARTER, Bundle
from models.errors import UserError
from models.examples import Query
from models.model import Model
from tests.support.events import BOOKS, FILMS, as_items

FORMAT_1 = Path(__file__).with_name("format-1")  # Never rebuild it: it stands for what users have stored.


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "bundle")


def test_a_bundle_of_format_1_is_still_served():
    requests = [Query("play the second one", as_items(items)) for items in (FILMS, BOOKS)]
    predictions = Model.load(FORMAT_1).predict(requests)
    assert [p.intent for p in predictions] == ["PlayAction<Movie>", "PlayAction<Book>"]
    assert [slot.value for slot in predictions[0].slots] == ["second", "one"]


@pytest.mark.parametrize("name", ["graph.onnx", "model.json", "manifest.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_damage_is_refused(folder, name, damage):
    damage(folder / name)
    with pytest.raises(UserError, match=name):
        Bundle.load(folder)


def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match=r"format 2.*upgrade"):
        Bundle.load(folder)


def test_the_starter_is_small_and_says_nothing_of_where_it_was_built():
    contents = b"".join(path.read_bytes() for path in STARTER.iterdir())
    assert len(contents) < 15_000_000
    assert b"network.py" not in contents
