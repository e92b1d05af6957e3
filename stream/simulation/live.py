"""Simulated devices and a labeller, on Kafka."""

import asyncio
import random
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

import msgspec

from models.starter.traffic import Mishap
from stream.clock import now_ms
from stream.core.events import BadRecord
from stream.kafka.admin import partitions_of
from stream.kafka.follower import Follower
from stream.kafka.sender import Sender
from stream.kafka.topics import Topics
from stream.quality import records
from stream.quality.records import Label, Sample
from stream.settings import Settings
from stream.simulation.devices import LABELLED, Devices, Exchange, mishaps_at

_TICK = 0.25
_LABEL_EVERY = 1.0
_LAST_SAMPLES_WITHIN = 2.5
_REMEMBERED = 200_000  # Utterances that the labeller can still label.


class Simulation:
    def __init__(self, settings: Settings, seed: int) -> None:
        self._settings, self._topics, self._dice = settings, Topics(settings, {}), random.Random(seed)
        self._devices = Devices(seed, uuid.uuid4().hex[:8])
        self._truth: dict[str, Label] = {}
        self.sent = self.labelled = 0

    async def run(self, rate: int, seconds: float, drift: bool, announce: Callable[[Mishap], None]) -> None:
        topics = self._topics
        await partitions_of(self._settings, *topics.inputs, topics.samples, topics.labels)
        self._sender = Sender(self._settings)
        self._samples = Follower(self._settings, {topics.samples: Sample}, now_ms())
        labelled_at, begun = 0.0, 0
        try:
            await self._label()  # Finds where the samples end, before any of this run's.
            start = time.monotonic()
            while self.sent < (total := round(rate * seconds)):
                mishaps = mishaps_at(self.sent / total) if drift else ()
                for mishap in mishaps[begun:]:
                    announce(mishap)
                begun, count = len(mishaps), min(total - self.sent, max(1, round(rate * _TICK)))
                began = now_ms() - count  # A device that speaks twice in one tick does so in order.
                await self._send([self._devices.exchange(began + n, mishaps) for n in range(count)])
                if time.monotonic() - labelled_at >= _LABEL_EVERY:
                    await self._label()
                    labelled_at = time.monotonic()
                await asyncio.sleep(start + self.sent / rate - time.monotonic())
            await asyncio.sleep(_LAST_SAMPLES_WITHIN)
            while await self._label():  # noqa: ASYNC110 - Until the workers have caught up.
                await asyncio.sleep(_LAST_SAMPLES_WITHIN)
        finally:
            await asyncio.gather(self._sender.aclose(), self._samples.aclose())

    async def _label(self) -> int:
        """Gives how many samples of this run were new."""
        known = []
        async for reading in self._samples.catch_up():
            for raw in reading.raws:
                with suppress(BadRecord, KeyError):
                    known.append(self._truth.pop(records.decode(Sample, raw.value).utterance_id))
        chosen = [label for label in known if self._dice.random() < LABELLED]
        await self._sender.send(
            self._topics.labels, [(one.device_id, msgspec.json.encode(one)) for one in chosen]
        )
        self.labelled += len(chosen)
        return len(known)

    async def _send(self, exchanges: list[Exchange]) -> None:
        """The context goes first, as a device's would."""
        topics, send = self._topics, self._sender.send
        await send(topics.screens, [(e.label.device_id, e.screen) for e in exchanges if e.screen])
        await send(topics.prompts, [(e.label.device_id, e.prompt) for e in exchanges if e.prompt])
        await send(topics.utterances, [(e.label.device_id, e.utterance) for e in exchanges])
        self.sent += len(exchanges)
        self._truth |= {each.label.utterance_id: each.label for each in exchanges}
        if len(self._truth) > 2 * _REMEMBERED:
            self._truth = dict(list(self._truth.items())[-_REMEMBERED:])
