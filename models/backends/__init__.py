"""What runs the network. A back end turns batches of ids into scores and knows nothing of text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from models.arrays import Floats, Ints
from models.backends.batching import Batching
from models.features.featurizer import Batch


class Outputs(NamedTuple):
    """What the network gives."""

    intent_probabilities: Floats  # [rows, intents]
    token_scores: Floats  # [tokens, tags, rows]: see `network.whole.Tagger`.
    encoded: Floats | None = None  # [new sentences, width]


class Scores(NamedTuple):
    """What is read from `Outputs`. Past a row's length, its values mean nothing."""

    intents: Ints  # [rows]
    intent_confidences: Floats
    tags: Ints  # [rows, tokens]
    tag_confidences: Floats
    pointing: Floats | None = None  # Above 0 where a mention that begins at this token is meant.
    encoded: Floats | None = None


class Backend(Protocol):
    @property
    def device(self) -> str: ...

    @property
    def batching(self) -> Batching: ...

    def run(self, batches: Iterable[Batch]) -> Iterator[Scores]:
        """Each batch's scores, in order. May read one batch ahead."""
