"""Events whose right joins are known, made from examples."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from models.examples import Query
from models.schema import MAX_TEXT, Item, Prompt
from stream.core.events import Feed

SPEECH_MS = 1200  # How long after it began an utterance is sent. The screen may have changed by then.
_GENERATED = 5000
_HISTORY_BYTES, _ENTRY_BYTES = 1000, 200  # In Redis, beside the events.
_ANY_PROMPT = Prompt("What would you like?")


class Shape(Struct, frozen=True):
    """There is a screen for every two utterances."""

    utterances: int = 100_000
    devices: int = 10_000
    items: int = 5
    words: int | None = None  # None leaves each example's text as it is.
    prompts: bool = False  # One before each utterance.
    partitions: int = 4


class Event(NamedTuple):
    kind: Feed | Literal["utterances"]
    device: str
    sent_at: int  # In epoch milliseconds.
    value: bytes


class Trace(NamedTuple):
    events: list[Event]  # In the order that they are sent.
    screens: dict[str, str | None]  # For each utterance, the one that was showing when it began.

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.kind == kind]

    def redis_bytes(self) -> int:
        """About the most that a worker would store of it, its turns included."""
        histories = {(event.kind, event.device) for event in self.events}
        return _HISTORY_BYTES * len(histories) + sum(_ENTRY_BYTES + len(event.value) for event in self.events)


def generated_examples() -> list[Query]:
    from models.starter.traffic import Traffic

    traffic = Traffic(seed=0)
    return [traffic.example() for _ in range(_GENERATED)]


class Tracer:
    def __init__(self, examples: Sequence[Query], shape: Shape) -> None:
        self._examples, self.shape, self._dice = examples, shape, random.Random(0)
        shown = [e.screen for e in examples if e.screen] or [
            e.screen for e in generated_examples() if e.screen
        ]
        self._kinds: dict[str, list[Item]] = {}
        for item in chain.from_iterable(shown):
            self._kinds.setdefault(item.type, []).append(item)
        self._prompts = [example.prompt for example in examples if example.prompt] or [_ANY_PROMPT]

    def trace(self, name: str, utterances: int, start: int, span_ms: int) -> Trace:
        """Its ids all begin with `name`. No device has two events in one millisecond."""
        trace, showing, busy_until = Trace([], {}), dict[str, str](), dict[str, int]()
        for number in range(steps := (3 * utterances + 1) // 2):
            device = f"{name}-device-{self._dice.randrange(self.shape.devices)}"
            time = busy_until[device] = max(start + number * span_ms // steps, busy_until.get(device, 0) + 2)
            if number % 3 == 0:
                showing[device] = f"{name}-screen-{number}"
                fields = {"screen_id": showing[device], "items": self._items()}
                trace.events.append(_event("screens", device, time, time, fields))
            else:
                trace.screens[utterance := f"{name}-{number}"] = showing.get(device)
                trace.events.extend(self._exchange(utterance, device, time))
        trace.events.sort(key=lambda event: event.sent_at)
        return trace

    def _items(self) -> list[Item]:
        kind = self._dice.choice(list(self._kinds.values()))
        return [
            replace(item, id=f"i{n}", focused=None)
            for n, item in enumerate(self._dice.choices(kind, k=self.shape.items))
        ]

    def _exchange(self, utterance: str, device: str, time: int) -> Iterator[Event]:
        said = self._dice.choice(self._examples)
        if self.shape.prompts:
            prompt = said.prompt or self._dice.choice(self._prompts)
            yield _event("prompts", device, time - 1, time - 1, msgspec.to_builtins(prompt))
        heard = {"confidence": said.confidence, "alternatives": said.alternatives, "speech": said.speech}
        fields = {"utterance_id": utterance, "text": self._text(said.text)}
        yield _event(
            "utterances", device, time, time + SPEECH_MS, fields | {k: v for k, v in heard.items() if v}
        )

    def _text(self, text: str) -> str:
        if not (wanted := self.shape.words):
            return text
        words = text.split()
        while len(words) < wanted:
            words += self._dice.choice(self._examples).text.split() or ["um"]
        return " ".join(words[:wanted])[:MAX_TEXT]


def _event(
    kind: Feed | Literal["utterances"], device: str, time: int, sent_at: int, fields: Mapping[str, object]
) -> Event:
    return Event(
        kind, device, sent_at, msgspec.json.encode({"device_id": device, "timestamp": time, **fields})
    )
