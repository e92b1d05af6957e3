"""Each answer's chance of being sampled, and the draw that settles it.

Both depend only on the answer, the settings and the reference, so a replay picks the same events.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import repeat
from zlib import crc32

import numpy as np

from models.arrays import Numbers
from models.tally import CONFIDENCES, SEGMENTS, Counted, Segment, Tally, under

# For each band of CONFIDENCES. They follow the square root of the chance of a mistake, which is what
# minimises the variance of an accuracy.
_DOUBT_BOOSTS = np.array([12.0, 12.0, 5.0, 1.7, 1.0])
_USUAL_BANDS = np.array([0.05, 0.05, 0.1, 0.2, 0.6])  # Without a reference.
_COMMON = 8.0  # Times an even share of the segment. Rarer intents are boosted, for the sake of macro F1.
_MOST_RARITY_BOOST = 20.0
# Each chance is within these factors of the rate. The lower one limits what a confident mistake weighs.
_MOST_OVER_RATE, _MOST_UNDER_RATE = 20, 4
_DEFAULT_SHARE, _MOST_DEFAULT_RATE = 0.0025, 0.025
_SALT = 0x5A17


def default_rates(expected: Mapping[Segment, Tally]) -> dict[Segment, float]:
    """Rates that give each segment as many samples as the other, within a limit."""
    sizes = {
        s: 1 + (tally["intent"].of if "intent" in (tally := expected.get(s, {})) else 0) for s in SEGMENTS
    }
    return {s: min(_MOST_DEFAULT_RATE, _DEFAULT_SHARE * sum(sizes.values()) / sizes[s]) for s in SEGMENTS}


def hedged(expected: Tally, intents: Collection[str]) -> Tally:
    """Half-way to even shares: examples say little of what users will ask for."""
    if not (counted := expected.get("intent")):
        return expected
    halves = {name: (counted.having.get(name, 0) + counted.of / len(intents)) / 2 for name in intents}
    return expected | {"intent": Counted(counted.of, halves)}


class Odds:
    """For one segment. Of traffic that is like `expected`, the share that is sampled is `rate`."""

    def __init__(self, rate: float, expected: Tally) -> None:
        shares, bands = _intent_shares(expected), _band_shares(expected)
        times_even = len(shares) * np.array(list(shares.values()))
        rarities = (np.hypot(1, _COMMON / times_even) ** 0.75).clip(max=_MOST_RARITY_BOOST)
        self._rarity = dict(zip(shares, rarities.tolist(), strict=True))
        self._unseen_rarity = self._rarity.get("", _MOST_RARITY_BOOST)
        self.least = 1.0 if rate == 1 else rate / _MOST_UNDER_RATE
        self.most = min(1.0, _MOST_OVER_RATE * rate)
        boosts, mass = np.outer(rarities, _DOUBT_BOOSTS), np.outer(list(shares.values()), bands)
        low, self._scale = 0.0, rate
        for _ in range(50):
            middle = (low + self._scale) / 2
            if (mass * (middle * boosts).clip(self.least, self.most)).sum() < rate:
                low = middle
            else:
                self._scale = middle

    def of(self, intents: Iterable[str], confidences: Numbers) -> Numbers:
        rarities = np.fromiter(map(self._rarity.get, intents, repeat(self._unseen_rarity)), float)
        doubts = _DOUBT_BOOSTS[np.searchsorted(CONFIDENCES, confidences, side="right")]
        return np.asarray(self._scale * rarities * doubts).clip(self.least, self.most)


def draws(device_ids: Iterable[str], utterance_ids: Iterable[str]) -> Numbers:
    """For each pair, a number from 0 up to 1 that is as good as random and always the same."""
    devices = map(crc32, map(str.encode, device_ids), repeat(_SALT))
    bits = np.fromiter(map(crc32, map(str.encode, utterance_ids), devices, strict=True), np.uint64)
    for odd in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):  # A checksum is linear: ids in a row would show it.
        bits = (bits ^ bits >> 29) * np.uint64(odd)
    return (bits >> 11) / 2.0**53


def _intent_shares(expected: Tally) -> dict[str, float]:
    counts = {name: n for name, n in expected["intent"].having.items() if n} if "intent" in expected else {}
    total = sum(counts.values())
    return {name: count / total for name, count in counts.items()} or {"": 1.0}  # Or all are alike.


def _band_shares(expected: Tally) -> Numbers:
    if not (counted := expected.get("confidence")) or not counted.of:
        return _USUAL_BANDS
    return np.diff([0, *(counted.having.get(under(edge), 0) / counted.of for edge in CONFIDENCES), 1])
