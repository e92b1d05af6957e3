"""Rebuilds the starter model: `python -m models.starter.build DATA`, or `make starter`."""

import logging
import random
import string
import sys
from pathlib import Path

from msgspec.structs import replace

from models.bundle import STARTER
from models.errors import UserError
from models.evaluation import as_table, evaluate
from models.examples import Example
from models.model import Model
from models.schema import OUT_OF_SCOPE
from models.starter.generator import Generator
from models.starter.public import everyday_requests
from models.training.dataset import set_aside_dev
from models.training.trainer import Recipe, train
from models.training.vectors import load_vectors

SEED = 0
GENERATED = 36_000
NONSENSE = 600
_TITLES = ("CreativeWork.name", "Movie.name", "MusicWork.name", "Book.name")


def training_examples(data: Path) -> list[Example]:
    rng = random.Random(SEED)
    everyday = everyday_requests(data)
    titles = {e.text[s.start : s.end] for e in everyday for s in e.slots or () if s.label in _TITLES}
    generator = Generator(sorted(titles), SEED)
    examples = everyday + [generator.example() for _ in range(GENERATED)]
    words = sorted({word for example in everyday for word in example.text.split()})
    examples += [_nonsense(words, rng) for _ in range(NONSENSE)]
    return [_repunctuated(example, rng) for example in examples]


def _nonsense(words: list[str], rng: random.Random) -> Example:
    """Unrelated words, or no real words at all."""
    if rng.random() < 0.5:
        words = ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(6)]
    return Example(" ".join(rng.choices(words, k=rng.randint(1, 6))), intent=OUT_OF_SCOPE, slots=())


def _repunctuated(example: Example, rng: random.Random) -> Example:
    """Each public set ends its sentences in its own way, which must not give the intent away."""
    labelled = max((slot.end for slot in example.slots or ()), default=0)
    text = example.text[:labelled] + example.text[labelled:].rstrip(" .?!")
    return replace(example, text=text + rng.choices(["", ".", "?", "!"], [70, 18, 10, 2])[0])


def main(data: Path) -> None:
    examples, dev = set_aside_dev(training_examples(data), SEED)
    vectors = load_vectors(data / "vectors" / "en-300d-60k.bin.gz")
    train("starter", examples, dev, vectors, Recipe(variant="cnn", seed=SEED)).save(STARTER)
    print(as_table(evaluate(dev, Model.load(STARTER, "cpu").predict(dev))))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("deixis").setLevel(logging.INFO)
    try:
        main(Path(sys.argv[1]))
    except UserError as error:
        sys.exit(str(error))
