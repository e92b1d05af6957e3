"""Tells a screen or prompt that came too late for an answer from one that is merely out of order."""

from collections.abc import Sequence
from typing import TypeAlias

from stream.core.events import Feed
from stream.core.history import FOREVER
from stream.core.join import Joined

_GENERATION = 50_000  # Answers. Between one and two generations are remembered.
_LOOK_BACK = 16  # Of one device's answers.

# When speech began, the times of the screen and the prompt that it got, and the device's answer before.
_Answer: TypeAlias = "tuple[int, int, int, _Answer | None]"


class RecentAnswers:
    def __init__(self) -> None:
        self._young: dict[str, _Answer] = {}
        self._old: dict[str, _Answer] = {}
        self._count = 0

    def note(self, requests: Sequence[Joined]) -> None:
        if self._count >= _GENERATION:
            self._young, self._old, self._count = {}, self._young, 0
        self._count += len(requests)
        young = self._young
        for request in requests:
            said, context = request.utterance, request.context
            prompted_at = FOREVER if context.dialogue else context.prompt_timestamp or -1
            young[said.device_id] = said.timestamp, request.shown_at, prompted_at, young.get(said.device_id)

    def would_have_used(self, feed: Feed, device: str, timestamp: int) -> bool:
        """Whether the device's first utterance after this event was answered with an earlier one, or none."""
        used = FOREVER
        for generation in (self._young, self._old):
            answer, steps = generation.get(device), 0
            while answer and steps < _LOOK_BACK:
                spoken_at, shown_at, prompted_at, answer = answer
                if spoken_at < timestamp:
                    return used < timestamp
                used, steps = shown_at if feed == "screens" else prompted_at, steps + 1
        return used < timestamp
