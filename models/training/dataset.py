"""Examples as shuffled batches, with the paper's random screens."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models import tagging
from models.bundle import Spec
from models.examples import Example
from models.features import Batch, Features, Featurizer, Ints, Ragged, Rows

_DEV_SHARE = 0.1
_SORTED_TOGETHER = 16  # Batches. Sorting by length within so few saves padding and keeps them mixed.
_UNSETTLED = "<Thing>"


class Labelled(NamedTuple):
    inputs: Batch
    intents: Ints
    tags: Ints


def set_aside_dev(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """About a tenth for dev. Dialogues stay whole, and every intent keeps most of its examples."""
    groups: dict[object, list[Example]] = defaultdict(list)
    for index, example in enumerate(examples):
        groups[(index,) if example.dialogue is None else example.dialogue].append(example)
    spare = Counter({intent: n // 5 for intent, n in Counter(e.intent for e in examples).items()})
    train: list[Example] = []
    dev: list[Example] = []
    for group in random.Random(seed).sample(list(groups.values()), len(groups)):
        intents = Counter(example.intent for example in group)
        if len(dev) < _DEV_SHARE * len(examples) and all(spare[i] >= n for i, n in intents.items()):
            spare.subtract(intents)
            dev += group
        else:
            train += group
    return train, dev


class Dataset:
    def __init__(self, examples: Sequence[Example], spec: Spec) -> None:
        featurize = Featurizer(spec.words, spec.item_types)
        self._features = featurize(examples)
        self._rows = featurize.rows_with_words(self._features)
        intent_ids = {intent: index for index, intent in enumerate(spec.intents)}
        slot_ids = {label: index for index, label in enumerate(spec.slots)}
        self._intents = np.array([intent_ids[example.intent] for example in examples], np.int32)
        tags = [tag for example in examples for tag in tagging.to_tags(example, slot_ids)]
        self._tags = Ragged.from_lengths(np.array(tags, np.int32), self._features.words.lengths)
        self._screens = np.flatnonzero(self._features.items.lengths)
        # A request whose type is Thing for want of a screen would change its meaning under one.
        self._ignores_screen = np.array(
            [not (e.screen or e.is_contextual or e.intent.endswith(_UNSETTLED)) for e in examples]
        )

    def __len__(self) -> int:
        return len(self._rows)

    def epoch(self, size: int, rng: np.random.Generator) -> Iterator[Labelled]:
        features = self._with_random_screens(rng)
        shuffled = rng.permutation(self._rows)
        batches: list[Rows] = []
        for start in range(0, len(shuffled), size * _SORTED_TOGETHER):
            pool = shuffled[start : start + size * _SORTED_TOGETHER]
            pool = pool[features.words.lengths[pool].argsort(kind="stable")]
            batches += np.array_split(pool, -(-len(pool) // size))
        for index in rng.permutation(len(batches)):
            rows = batches[index]
            yield Labelled(features.batch(rows), self._intents[rows], self._tags.padded(rows))

    def _with_random_screens(self, rng: np.random.Generator) -> Features:
        """Half of the non-contextual examples that have no screen get another example's."""
        if not len(self._screens):
            return self._features
        own = self._features.screen_of
        chosen = self._ignores_screen & (rng.random(len(own)) < 0.5)
        return self._features._replace(screen_of=np.where(chosen, rng.choice(self._screens, len(own)), own))
