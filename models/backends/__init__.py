"""What runs the network. A back end turns batches of ids into scores and knows nothing of text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from models.features import Batch, Ints


class Scores(NamedTuple):
    """The network's outputs. Past a row's length, tags mean nothing."""

    intents: Ints  # [rows]
    intent_confidences: NDArray[np.float32]
    tags: Ints  # [rows, tokens]
    tag_confidences: NDArray[np.float32]


class Backend(Protocol):
    @property
    def device(self) -> str: ...

    @property
    def batch_rows(self) -> int:
        """The most rows that it wants in a batch."""

    def run(self, batches: Iterable[Batch]) -> Iterator[Scores]:
        """Each batch's scores, in order. May read one batch ahead."""
