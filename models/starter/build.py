"""Rebuilds the starter model: `python -m models.starter.build DATA`, or `make starter`."""

import logging
import sys
from pathlib import Path

from msgspec.structs import replace

from models import tables
from models.bundle import STARTER, Widths
from models.errors import UserError
from models.evaluation import evaluate
from models.examples import Example
from models.model import Model
from models.schema import OUT_OF_SCOPE
from models.starter import traffic
from models.starter.answers import Answers
from models.starter.generator import Generator
from models.starter.public import everyday_requests
from models.starter.wording import Dice, Piece, sentence
from models.training.dataset import set_aside_dev
from models.training.recipe import Recipe
from models.training.trainer import train
from models.training.vectors import load_vectors

SEED = 0
ABOUT_ITEMS = 90_000
EVERYDAY = 9_000
ANSWERS = 34_000
WORD_SALAD = 800
RECIPE = Recipe(
    variant="match+prompt-gru",
    seed=SEED,
    most_steps=17_000,
    nonsense=0.012,
    pretrained_words=32_000,
    widths=Widths(context=8, sentence=64),
)
_TITLES = ("CreativeWork.name", "Movie.name", "MusicWork.name", "Book.name")


def training_examples(data: Path) -> list[Example]:
    dice = Dice(SEED)
    public = everyday_requests(data)
    generator = Generator(sorted(_values(public, *_TITLES)), SEED)
    examples = [generator.distracted(_casual(e, generator) if dice.chance(0.4) else e, 0.1) for e in public]
    examples += [generator.example() for _ in range(ABOUT_ITEMS)]
    examples += [generator.everyday() for _ in range(EVERYDAY)]
    words = sorted({word for example in public for word in example.text.split()})
    names = {label: sorted(_values(public, label)) for label in ("Place.name", "Person.name")}
    answers = Answers(generator, names, words)
    examples += [answers.example() for _ in range(ANSWERS)]
    salads = (" ".join(dice.choices(words, k=dice.randint(3, 7))) for _ in range(WORD_SALAD))
    examples += [Example(text, intent=OUT_OF_SCOPE, slots=()) for text in salads]
    return [_repunctuated(example, dice) for example in examples]


def _values(examples: list[Example], *labels: str) -> set[str]:
    return {e.text[s.start : s.end] for e in examples for s in e.slots or () if s.label in labels}


def _casual(example: Example, generator: Generator) -> Example:
    """Public sentences get fillers too, or a filler would give a generated request away."""
    said: list[Piece] = []
    at = 0
    for slot in sorted(example.slots or (), key=lambda slot: slot.start):
        said += *example.text[at : slot.start].split(), (slot.label, example.text[slot.start : slot.end])
        at = slot.end
    text, slots = sentence(generator.casual([*said, *example.text[at:].split()], "please|now|thanks"))
    return replace(example, text=text, slots=example.slots and slots)


def _repunctuated(example: Example, dice: Dice) -> Example:
    """Each public set ends its sentences in its own way, which must not give the intent away."""
    labelled = max((slot.end for slot in example.slots or ()), default=0)
    text = example.text[:labelled] + example.text[labelled:].rstrip(" .?!")
    return replace(example, text=text + dice.choices(["", ".", "?", "!"], [70, 18, 10, 2])[0])


def main(data: Path) -> None:
    examples, dev = set_aside_dev(training_examples(data), SEED)
    vectors = load_vectors(data / "vectors" / "en-300d-60k.bin.gz")
    bundle = train("starter", examples, dev, vectors, RECIPE)
    # Dev is no more like real traffic than the simulator's is, and this way a calm simulation shows no drift.
    replace(bundle, reference=traffic.reference(Model.open(bundle, "cpu"))).save(STARTER)
    print(tables.summary(evaluate(dev, Model.load(STARTER, "cpu").predict(dev))))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("deixis").setLevel(logging.INFO)
    try:
        main(Path(sys.argv[1]))
    except UserError as error:
        sys.exit(str(error))
