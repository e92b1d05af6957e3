import pytest

from models.referents import find_referent
from models.schema import Item, Slot

SCREEN = [
    Item("book", "Onscreen_Book", "Rocky Shores"),
    Item("rocky", "Onscreen_Movie", "Rocky"),
    Item("sequel", "Onscreen_Movie", "Rocky II", aliases=("the rematch",), focused=True),
    Item("amelie", "Onscreen_Movie", "Amélie: A Fable"),
]


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ({"Movie.name": "ROCKY"}, "rocky"),
        ({"Movie.name": "rematch"}, "sequel"),
        ({"Movie.name": "amelie"}, "amelie"),
        ({"Movie.name": "rocky shores"}, None),
        ({"Ordinal.value": "second"}, "rocky"),
        ({"Ordinal.value": "second", "Movie.type": "film"}, "sequel"),
        ({"Ordinal.value": "4th"}, "amelie"),
        ({"Ordinal.value": "three"}, "sequel"),
        ({"Ordinal.value": "last"}, "amelie"),
        ({"Ordinal.value": "next to last"}, "sequel"),
        ({"Ordinal.value": "fifth"}, None),
        ({"Ordinal.value": "0"}, None),
        ({"Ordinal.value": "next"}, None),
        ({"Ordinal.value": "first"}, None),  # A book, which is not what the intent is about.
        ({"Movie.reference": "it"}, "sequel"),
        ({"Date.value": "today"}, None),
    ],
)
def test_which_item_was_meant(said, meant):
    slots = [Slot(label, value, 0, 0, 1.0) for label, value in said.items()]
    referent = find_referent("PlayAction<Movie>", slots, SCREEN)
    assert (referent and referent.id) == meant
    assert not referent or SCREEN[referent.position - 1].name == referent.name


@pytest.mark.parametrize("intent", ["SearchAction<Movie>", "PlayAction<MusicWork>", "greet"])
def test_a_request_about_something_else_means_no_item(intent):
    assert find_referent(intent, [Slot("Ordinal.value", "second", 0, 0, 1.0)], SCREEN) is None
