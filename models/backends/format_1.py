"""Opens model bundles of format 1.

Their network has no n-grams and a linear tagger, and their graph makes its own `Scores`. They record no
`Targets`: the labels' names said which item type they were for.
"""

import re
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from models.backends import Scores
from models.backends.cpu import CpuBackend
from models.bundle import Bundle, Spec, Targets
from models.features.featurizer import Batch
from models.references.positions import type_noun
from models.tagging import IMPOSSIBLE

_INTENT = re.compile(r"(?:Choose|Play|Ask|Book)Action<(.+)>")
_SLOT = re.compile(r"(.+)\.(?:name|type|reference)")
_ITEM_TYPES = {"MusicWork": "Onscreen_Music", "LocalBusiness": "Point_Of_Interest"}
_NOUNS = {"film": "Movie", "novel": "Book", "song": "MusicWork", "track": "MusicWork", "album": "MusicWork"}

Weights = dict[str, NDArray[Any]]


class Format1Backend(CpuBackend):
    def scores(self, batch: Batch) -> Scores:
        return Scores(*self.outputs(batch))


def migrate(bundle: Bundle) -> Bundle:
    return replace(bundle, spec=_migrate_spec(bundle.spec))


def _migrate_spec(spec: Spec) -> Spec:
    def item_type(entity: str) -> tuple[str, ...]:
        return (_ITEM_TYPES.get(entity, f"Onscreen_{entity}"),)

    intents, slots = (
        {label: item_type(named[1]) for label in labels if (named := pattern.fullmatch(label))}
        for labels, pattern in [(spec.intents, _INTENT), (spec.slots, _SLOT)]
    )
    nouns = {noun: item_type(entity) for noun, entity in _NOUNS.items()}
    nouns |= {type_noun(name): (name,) for name in spec.item_types}
    return replace(
        spec,
        widths=replace(spec.widths, tagger=2 * spec.widths.hidden),
        targets=Targets(intents, slots | {"Ordinal.value": ()}, nouns),
    )


def migrate_weights(old: Weights, spec: Spec) -> Weights:
    """Weights that make today's network compute the same logits. Those that are left out must be zero."""
    extra, width = spec.classes - len(spec.intents), 2 * spec.widths.hidden
    # Tag 0's score is now fixed at 0, and the last row is the unused score for mentions.
    weight, bias = (np.roll(old[name] - old[name][0], -1, 0) for name in ("tag_head.weight", "tag_head.bias"))
    return old | {
        "intent_head.weight": np.pad(old["intent_head.weight"], ((0, extra), (0, 0))),
        "intent_head.bias": np.pad(old["intent_head.bias"], (0, extra), constant_values=IMPOSSIBLE),
        # States lie above -1, so with 1 added they pass through the ReLU.
        "tagger.state.weight": np.eye(width),
        "tagger.state.bias": np.ones(width),
        "tagger.scores.weight": weight,
        "tagger.scores.bias": bias - weight.sum(1),
    }
