"""Generated requests as the events that devices would send."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from models.starter.traffic import MISHAPS, Mishap, Traffic
from stream.quality.records import Label

LABELLED = 0.7  # The share of samples that the labeller gets to.
_DEVICES = 200
_DRIFT_FROM = 0.5  # Of the run. The mishaps begin one after another, and stay.


class Exchange(NamedTuple):
    screen: bytes | None
    prompt: bytes | None
    utterance: bytes
    label: Label


def mishaps_at(progress: float) -> Sequence[Mishap]:
    """`progress` is from 0 to 1."""
    return [
        m for n, m in enumerate(MISHAPS) if progress >= _DRIFT_FROM + (1 - _DRIFT_FROM) * n / len(MISHAPS)
    ]


class Devices:
    def __init__(self, seed: int, run: str) -> None:
        """`run` sets its ids apart from those of other runs."""
        self._traffic, self._run, self._count = Traffic(seed), run, 0

    def exchange(self, time: int, mishaps: Sequence[Mishap]) -> Exchange:
        said, number = self._traffic.example(mishaps), self._count
        self._count += 1
        device, utterance_id = f"simulated-{self._run}-{number % _DEVICES}", f"{self._run}-{number}"

        def event(**fields: object) -> bytes:
            return msgspec.json.encode({"device_id": device, "timestamp": time, **fields})

        is_dead = "dead screen feed" in mishaps
        return Exchange(
            None if is_dead else event(items=said.screen or ()),
            event(text=said.prompt.text) if said.prompt else None,
            event(utterance_id=utterance_id, text=said.text, confidence=said.confidence),
            Label(
                utterance_id=utterance_id,
                device_id=device,
                intent=said.intent,
                slots=said.slots,
                referent=said.referent if said.screen and not is_dead else UNSET,
            ),
        )
