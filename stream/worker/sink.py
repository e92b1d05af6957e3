"""A batch's way out: its answers to their routes, and what was refused to the dead-letter topic."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from models.errors import UserError
from stream.core.events import Utterance
from stream.core.join import Joined
from stream.core.routing import IntentEvent, SlotEvent, slot_events
from stream.core.tracing import Header, trace_headers
from stream.kafka.dead_letters import DeadLetter
from stream.kafka.outbox import Outbox, Place
from stream.kafka.records import Message
from stream.kafka.topics import Topics
from stream.settings import Settings

log = logging.getLogger("deixis.kafka")

_USUAL_BYTES = 2048  # A topic that refuses an answer of this size is at fault itself.

_Answer = tuple[IntentEvent | SlotEvent, Utterance]


class Sink:
    def __init__(self, settings: Settings, topics: Topics) -> None:
        self._topics, self._late_after_ms = topics, 1000 * settings.late_after_s
        self._answers = Outbox[_Answer](settings, self._pack_answers, self._set_aside)
        # Compressed, so that whatever fitted its own topic by compression fits here.
        self._dead_letters = Outbox[DeadLetter](settings, _pack_letters, _point_to, compression="zstd")
        self._unsent: list[DeadLetter] = []

    async def start(self) -> None:
        await self._answers.prepare([*self._topics.intents.values(), *self._topics.slots.values()])

    async def stop(self) -> None:
        await self._answers.stop()
        await self._dead_letters.stop()

    async def send(
        self,
        requests: Sequence[Joined],
        events: Sequence[IntentEvent],
        dead_letters: Sequence[DeadLetter],
        is_wanted: Callable[[], bool],
    ) -> list[DeadLetter] | None:
        """Gives every dead letter that it sent; None if it gave up, because the batch was no longer wanted.

        An answer takes the partition number of its utterance, which keeps each device's in order.
        """
        answers: dict[Place, list[_Answer]] = defaultdict(list)
        intents, slots = self._topics.intents, self._topics.slots
        for request, event in zip(requests, events, strict=True):
            said = request.utterance
            answers[intents[event.route], said.record.partition].append((event, said))
            if event.route in slots:
                answers[slots[event.route], said.record.partition] += [(e, said) for e in slot_events(event)]
        self._unsent = list(dead_letters)
        if not await self._answers.send(answers, is_wanted):
            return None
        letters: dict[Place, list[DeadLetter]] = defaultdict(list)
        for letter in self._unsent:
            letters[self._topics.dead_letters, letter.record.partition].append(letter)
        return self._unsent if await self._dead_letters.send(letters, is_wanted) else None

    def _pack_answers(self, answers: Iterable[_Answer], now: int) -> Iterator[Message]:
        encode, late_before = msgspec.json.Encoder().encode, now - self._late_after_ms
        no_headers: list[Header] = []
        for event, said in answers:
            headers = said.record.headers
            event.late = said.timestamp < late_before or said.record_time < late_before
            yield (
                said.device_id.encode(),
                encode(event),
                trace_headers(headers) if headers else no_headers,
                now,
            )

    def _set_aside(self, topic: str, answer: _Answer) -> Sequence[_Answer]:
        event, said = answer
        size = len(msgspec.json.encode(event))
        if size <= _USUAL_BYTES:
            raise UserError(f"{topic} refuses an answer of {size} bytes: raise its max.message.bytes")
        if not any(letter.record is said.record for letter in self._unsent):
            why = f"{topic} refused an answer of {size} bytes"
            self._unsent.append(DeadLetter(said.record, "answer_too_large", why))
        return ()


def _pack_letters(letters: Iterable[DeadLetter], now: int) -> Iterator[Message]:
    return (letter.packed(now) for letter in letters)


def _point_to(topic: str, letter: DeadLetter) -> Sequence[DeadLetter]:
    if not letter.is_whole:
        raise UserError(f"{topic} refuses even a dead letter's headers: raise its max.message.bytes")
    record = letter.record
    message = "%s refused %s[%d] offset %d as too large: sending its headers alone"
    log.error(message, topic, record.topic, record.partition, record.offset)
    return [letter._replace(is_whole=False)]
