"""Rows of numbers for each piece of a text between spaces, worked out once and found again by arrays.

A dict would make a string of every piece, and then wait for memory several times over, a piece at a time.
"""

from collections.abc import Callable

import numpy as np

from models.arrays import Ints, Rows, ranges
from models.memo import Memo

_WORTH_ARRAYS = 2000  # Characters.
_SLOT_BITS = 17
_MOST_KEPT = 2 << 20  # Bytes of rows.
# A piece's key is its bytes and the space after them, in two numbers. A longer one is not kept by key.
_KEY_BYTES = 16
_MASKS = (
    np.array([b"\xff" * (size + 1) for size in range(_KEY_BYTES)] + [b""], f"S{_KEY_BYTES}")
    .view(np.uint64)
    .reshape(-1, 2)
)
_SPREADS = np.array([0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93], np.uint64)
_SLOT = np.dtype([("key", np.uint64, 2), ("first", np.int32), ("count", np.int32)])


class Pieces:
    def __init__(self, pack: Callable[[str], bytes], columns: int) -> None:
        """`pack` gives one or more rows of 32-bit integers."""
        self._packed, self._columns = Memo(pack, 100_000, 32).__getitem__, columns
        self._slots, self._kept = np.zeros(1 << _SLOT_BITS, _SLOT), bytearray()

    def rows(self, text: str) -> Ints:
        if len(text) < _WORTH_ARRAYS:
            return self._as_rows(b"".join(map(self._packed, text.split(" "))))
        if len(self._kept) > _MOST_KEPT:
            self._slots, self._kept = np.zeros_like(self._slots), bytearray()
        data = text.encode(errors="surrogatepass") + b" " + bytes(_KEY_BYTES)
        (ends,) = (np.frombuffer(data, np.uint8) == ord(" ")).nonzero()
        starts = np.concatenate(([0], ends[:-1] + 1))
        from_each_byte = np.ndarray(len(data) - _KEY_BYTES, np.complex128, data, strides=(1,))
        keys = from_each_byte[starts].view(np.uint64).reshape(-1, 2)
        keys &= _MASKS.take(ends - starts, 0, mode="clip")
        places = (keys[:, 0] * _SPREADS[0] + keys[:, 1] * _SPREADS[1] >> 64 - _SLOT_BITS).view(np.int64)
        found = self._slots.take(places)
        (missing,) = (
            (found["key"][:, 0] != keys[:, 0]) | (found["key"][:, 1] != keys[:, 1]) | (found["count"] == 0)
        ).nonzero()
        found["key"][missing] = keys[missing]
        found["first"][missing], found["count"][missing] = self._keep(data, starts[missing], ends[missing])
        missing = missing[ends[missing] - starts[missing] < _KEY_BYTES]
        self._slots[places[missing]] = found[missing]
        return self._as_rows(self._kept).take(ranges(found["first"], found["count"].astype(np.intp)), 0)

    def _keep(self, data: bytes, starts: Rows, ends: Rows) -> Ints:
        """Each of these pieces' first row among those kept, and then how many each has."""
        pieces = list(map(data.__getitem__, map(slice, starts.tolist(), ends.tolist(), strict=True)))
        places, size = {}, 4 * self._columns
        for piece in dict.fromkeys(pieces):
            packed = self._packed(piece.decode(errors="surrogatepass"))
            places[piece] = len(self._kept) // size, len(packed) // size
            self._kept += packed
        return np.array(list(map(places.__getitem__, pieces)), np.int32).reshape(-1, 2).transpose()

    def _as_rows(self, packed: bytes | bytearray) -> Ints:
        return np.frombuffer(packed, np.int32).reshape(-1, self._columns)
