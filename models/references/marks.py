"""How the network is told of mentions: each token has a mark, which is 0 outside them.

A mark is an index into a table of shape [item types + 1, COUNTS, PLACES]: the type of the mention's items
(0 if mixed or unknown), whether it has one item, none or several, and its kind and the token's place in it.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from models.bundle import Spec
from models.references.mentions import Kind, Mention
from models.schema import Item

COUNTS = 3
PLACES = 2 * len(Kind) + 1  # A kind's first token is odd, and the rest follow it.


def shape(spec: Spec) -> tuple[int, int, int]:
    return len(spec.item_types) + 1, COUNTS, PLACES


def count(spec: Spec) -> int:
    return math.prod(shape(spec))


def write(
    mentions: Sequence[Mention], screen: Sequence[Item], type_ids: Mapping[str, int], marks: NDArray[np.int32]
) -> None:
    """Sets the marks of one request's tokens."""
    for first, last, kind, items in mentions:
        types = {screen[index].type for index in items}
        type_id = type_ids.get(types.pop(), 0) if len(types) == 1 else 0
        how_many = 0 if len(items) == 1 else 2 if items else 1
        marks[first] = mark = (type_id * COUNTS + how_many) * PLACES + 2 * kind - 1
        if last > first:
            marks[first + 1 : last + 1] = mark + 1
