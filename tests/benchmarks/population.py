"""Real utterances that a model with 108 intents has not seen, for the monitoring benchmarks.

Requests about a screen are from sgd-screens and the rest from CLINC150. No test split is read.
"""

import random
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from models.bundle import Bundle
from models.examples import Example
from models.model import Model
from models.readers import read_examples
from models.schema import OUT_OF_SCOPE
from models.starter.public import clinc150_split
from models.training.recipe import Recipe
from models.training.trainer import train
from models.training.vectors import load_vectors

INTENTS = 108
CACHE = Path(__file__).parents[2] / ".cache" / "monitored-model"


class Population(NamedTuple):
    model: Model
    known: dict[str, list[Example]]  # By intent.
    novel: dict[str, list[Example]]  # Of intents that the model lacks.


def population(data):
    """Trains the model the first time, in about three minutes."""
    shown = [e for e in read_examples(str(data / "sgd-screens/train.jsonl.gz")) if e.contextual]
    spoken = [e for split in ("train", "val") for e in clinc150_split(data / "clinc150", split)]
    draw = random.Random(0)
    names = sorted({e.intent for e in spoken} - {OUT_OF_SCOPE})
    kept = {OUT_OF_SCOPE, *draw.sample(names, INTENTS - 1 - len({e.intent for e in shown}))}
    draw.shuffle(spoken)
    counts, seen = Counter(e.intent for e in shown + spoken), Counter()
    training, known, novel = [], defaultdict(list), defaultdict(list)
    for example in shown + spoken:  # The turns of a dialogue are neighbours, so they stay together.
        seen[example.intent] += 1
        if not example.contextual and example.intent not in kept:
            novel[example.intent].append(example)
        elif seen[example.intent] <= min(300, counts[example.intent] // 2):
            training.append(example)
        else:
            known[example.intent].append(example)
    if not CACHE.exists():
        vectors = load_vectors(data / "vectors/en-300d-60k.bin.gz")
        train("monitored", training, None, vectors, Recipe(most_steps=3000), "cpu").save(CACHE)
    return Population(Model.open(Bundle.load(CACHE), "cpu"), dict(known), dict(novel))
