"""A small data set with its own types, in which items are only ever named in full."""

import random

import pytest
from msgspec.structs import replace

from models.examples import Example, LabelledSpan, Query
from models.model import Model
from models.schema import Item
from models.training.recipe import Recipe
from models.training.trainer import train

TRAINED = {
    "cook": (
        "Recipe",
        "cook {}|make {} tonight|open {}",
        "Lemon Tart|Beef Stew|Pad Thai|Apple Pie|Miso Soup|Paella",
    ),
    "call": (
        "Contact",
        "call {}|ring {} please|open {}",
        "Plumber|Front Desk|Grandma|Vet Clinic|Landlord|Dentist",
    ),
}
EVERYDAY = {"weather": "what is the weather|will it rain today", "timer": "set a timer|timer for ten minutes"}


def screen(item_type, names):
    return tuple(Item(name, item_type, name) for name in names)


RECIPES = screen("Recipe", ["Crème Brûlée", "5 Spice Duck", "Ratatouille", "Second Helping Stew"])
CONTACTS = screen("Contact", ["Dr. Quill", "Night Porter", "Bike Shop"])
MIXED = (RECIPES[0], CONTACTS[0], RECIPES[1], CONTACTS[1])


@pytest.fixture(scope="module", params=["with referents", "without"])
def model(request):
    rng = random.Random(0)
    examples = [
        Example(text, intent=i, slots=()) for i, texts in EVERYDAY.items() for text in texts.split("|")
    ] * 15
    for intent, (item_type, frames, names) in list(TRAINED.items()) * 60:
        shown, frame = rng.sample(names.split("|"), rng.randint(2, 5)), rng.choice(frames.split("|"))
        name, start = rng.choice(shown), frame.index("{")
        slots = (LabelledSpan("what", start, start + len(name)),)
        example = Example(frame.format(name), screen(item_type, shown), intent=intent, slots=slots)
        examples.append(replace(example, referent=name) if request.param == "with referents" else example)
    return Model.open(train("own", examples, None, {}, Recipe(), "cpu"), "cpu")


@pytest.mark.parametrize(
    ("text", "shown", "intent", "referent"),
    [
        ("cook creme brulee", RECIPES, "cook", "Crème Brûlée"),
        ("open five spice duck", RECIPES, "cook", "5 Spice Duck"),
        ("make the duck one", RECIPES, "cook", "5 Spice Duck"),
        ("cook second helping stew", RECIPES, "cook", "Second Helping Stew"),
        ("could you make the third one for me", RECIPES, "cook", "Ratatouille"),
        ("cook this one", (RECIPES[0], replace(RECIPES[2], focused=True)), "cook", "Ratatouille"),
        ("call doctor quill", CONTACTS, "call", "Dr. Quill"),
        ("ring the knight porter", CONTACTS, "call", "Night Porter"),
        ("open the last one", CONTACTS, "call", "Bike Shop"),
        ("open the second contact", MIXED, "call", "Night Porter"),
        ("open the third one", MIXED, "cook", "5 Spice Duck"),
        ("call the ninth one", CONTACTS, "call", None),
        ("cook goulash", RECIPES, "cook", None),
        ("set a timer for two minutes", RECIPES, "timer", None),
    ],
)
def test_new_titles_and_ways_of_referring(model, text, shown, intent, referent):
    (got,) = model.predict([Query(text, shown)])
    assert (got.intent, got.referent and got.referent.id) == (intent, referent)
    assert got.confidence >= model.spec.threshold


@pytest.mark.parametrize("shown", [None, RECIPES])
def test_what_was_never_taught_is_unsure_though_no_example_was_out_of_scope(model, shown):
    texts = [
        "blorp snig wibble",
        "purple monkey dishwasher",
        "who won the football",
        "transfer money to my account",
    ]
    for got in model.predict([Query(text, shown) for text in texts]):
        assert got.intent in model.spec.intents
        assert got.confidence < model.spec.threshold
