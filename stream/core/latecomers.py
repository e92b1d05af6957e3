"""Tells a screen or prompt that came too late for an answer from one that is merely out of order."""

import struct
from collections.abc import Sequence

from stream.core.events import Feed
from stream.core.history import FOREVER
from stream.core.join import Joined

_GENERATION = 50_000  # Answers. Between one and two generations are remembered.
_LOOK_BACK = 16  # Of one device's answers.

# When speech began, and the times of the screen and the prompt that it got.
_ANSWER = struct.Struct("3q")


class RecentAnswers:
    def __init__(self) -> None:
        self._young: dict[str, bytes] = {}  # Each device's answers, latest first.
        self._old: dict[str, bytes] = {}
        self._count = 0

    def note(self, requests: Sequence[Joined]) -> None:
        if self._count >= _GENERATION:
            self._young, self._old, self._count = {}, self._young, 0
        self._count += len(requests)
        young, pack, older = self._young, _ANSWER.pack, _ANSWER.size * (_LOOK_BACK - 1)
        for request in requests:
            said, context = request.utterance, request.context
            prompted_at = FOREVER if context.dialogue else context.prompt_timestamp or -1
            answer = pack(said.timestamp, request.shown_at, prompted_at)
            young[said.device_id] = answer + young.get(said.device_id, b"")[:older]

    def would_have_used(self, feed: Feed, device: str, timestamp: int) -> bool:
        """Whether the device's first utterance after this event was answered with an earlier one, or none."""
        used = FOREVER
        for generation in (self._young, self._old):
            for spoken_at, shown_at, prompted_at in _ANSWER.iter_unpack(generation.get(device, b"")):
                if spoken_at < timestamp:
                    return used < timestamp
                used = shown_at if feed == "screens" else prompted_at
        return used < timestamp
