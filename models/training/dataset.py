"""Examples as arrays, in shuffled batches."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from models import tagging
from models.arrays import Ints, Rows
from models.bundle import Spec
from models.examples import Example
from models.features.featurizer import Batch, Featurizer
from models.training.targets import referent_index

_SORTED_TOGETHER = 40  # Batches. Sorting by length within so few saves padding and keeps them mixed.

# For the first token of each mention, in an example whose referent is known.
WRONG, RIGHT = 1, 2


class Labelled(NamedTuple):
    inputs: Batch
    intents: Ints
    tags: Ints
    mentions: Ints  # [rows, tokens] of 0, WRONG and RIGHT.
    means_none: NDArray[np.bool_]  # [rows]


def set_aside_dev(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """3% for dev, or up to a tenth to reach 500. Dialogues stay whole; each intent keeps most of its own."""
    wanted = min(0.1 * len(examples), max(500, 0.03 * len(examples)))
    groups: dict[object, list[Example]] = defaultdict(list)
    for index, example in enumerate(examples):
        groups[(index,) if example.dialogue is None else example.dialogue].append(example)
    spare = Counter({intent: n // 5 for intent, n in Counter(e.intent for e in examples).items()})
    train: list[Example] = []
    dev: list[Example] = []
    for group in random.Random(seed).sample(list(groups.values()), len(groups)):
        intents = Counter(example.intent for example in group)
        if len(dev) < wanted and all(spare[i] >= n for i, n in intents.items()):
            spare.subtract(intents)
            dev += group
        else:
            train += group
    return train, dev


class Encoder:
    def __init__(self, spec: Spec) -> None:
        self.featurize = Featurizer(spec)
        self._intent_ids = {intent: index for index, intent in enumerate(spec.intents)}
        self._nonsense = spec.nonsense_class
        self._slot_ids = {label: index for index, label in enumerate(spec.slots)}
        self._tags: dict[object, list[int]] = {}

    def intent(self, example: Example) -> int:
        """OutOfScope has a class even where it is no intent."""
        return self._intent_ids.get(example.intent, self._nonsense)

    def tags(self, examples: Sequence[Example]) -> list[int]:
        """Those of the last call are remembered, since most examples are the same in the next epoch."""
        known, self._tags = self._tags, {}
        for example in examples:
            key = example.text, example.slots
            self._tags[key] = known.get(key) or tagging.to_tags(example, self._slot_ids)
        return [tag for example in examples for tag in self._tags[example.text, example.slots]]


class Dataset:
    def __init__(self, examples: Sequence[Example], encoder: Encoder) -> None:
        self._featurize = encoder.featurize
        self._features = features = encoder.featurize(examples)
        self._rows = encoder.featurize.rows_with_words(features)
        self._intents = np.array([encoder.intent(example) for example in examples], np.int32)
        self._tags = np.array([*encoder.tags(examples), tagging.OUTSIDE], np.int32)
        self._mentions = np.zeros_like(self._tags)
        self._means_none = np.array([example.referent is None for example in examples])
        for row, mentions in features.mentions.items():
            if examples[row].referent is not UNSET:
                meant = referent_index(examples[row])
                # Of "the film" and "Shrek", only the one that narrows it down most is right.
                fewest = min((len(m.items) for m in mentions if meant in m.items), default=0)
                for first, _, _, items in mentions:
                    is_right = len(items) == fewest and (meant is None or meant in items)
                    self._mentions[features.words.starts[row] + first] = RIGHT if is_right else WRONG

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Labelled]:
        shuffled, words = rng.permutation(self._rows), self._features.words
        batches: list[Rows] = []
        for start in range(0, len(shuffled), size * _SORTED_TOGETHER):
            pool = shuffled[start : start + size * _SORTED_TOGETHER]
            pool = pool[words.lengths[pool].argsort(kind="stable")]
            batches += np.array_split(pool, -(-len(pool) // size))
        for index in rng.permutation(len(batches)):
            rows = batches[index]
            tokens = words.places(rows)
            labels = self._intents[rows], self._tags[tokens], self._mentions[tokens], self._means_none[rows]
            yield Labelled(self._featurize.batch(self._features, rows)[0], *labels)
