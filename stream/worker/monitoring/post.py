"""Sending monitoring's records in the background. Those that cannot be kept or sent are shed, and counted."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence

from prometheus_client import Counter

from models.errors import UserError
from stream.kafka.outbox import Outbox, Place
from stream.kafka.records import Keyed, pack
from stream.settings import Settings

log = logging.getLogger("deixis.monitoring")

_WORTH_SENDING, _MOST_UNSENT = 1 << 20, 32 << 20  # Bytes.
_FAILING_AFTER = 5.0


class Post:
    """For one topic, so that one which is stuck holds up no other."""

    def __init__(self, settings: Settings, topic: str, exists: bool, shed: Counter) -> None:
        self._topic, self._exists = topic, exists
        self._outbox, self._shed = Outbox[Keyed](settings, pack, self._too_large, compression="zstd"), shed
        self._parcels: dict[Place, list[Keyed]] = defaultdict(list)
        self._put = self._done = 0  # Bytes, since it began.
        self._is_wanted, self._progress = asyncio.Event(), asyncio.Condition()
        self._sending_since: float | None = None
        self._is_refused = False

    def put(self, partition: int, record: Keyed) -> None:
        if not self._exists or self._put - self._done > _MOST_UNSENT:
            self._shed.inc()
            return
        self._parcels[self._topic, partition].append(record)
        self._put += len(record[1])
        if self._put - self._done >= _WORTH_SENDING:
            self.hurry()

    def hurry(self) -> None:
        self._is_wanted.set()

    async def flush(self) -> None:
        """Returns once Kafka has all that was put, or at once if it has been taking none for a while."""
        if (wanted := self._put) > self._done:
            self.hurry()
            if not self._sending_since or time.monotonic() - self._sending_since < _FAILING_AFTER:
                async with self._progress:
                    await self._progress.wait_for(lambda: self._done >= wanted)

    async def send_for_ever(self) -> None:
        while await self._is_wanted.wait():
            self._is_wanted.clear()
            parcels, put = self._parcels, self._put
            self._parcels, self._sending_since = defaultdict(list), time.monotonic()
            try:
                await self._outbox.send(parcels, is_wanted=lambda: True)
                self._is_refused = False
            except UserError as error:
                if not self._is_refused:
                    log.error("monitoring is losing records: %s", error)
                self._is_refused = True
                self._shed.inc(sum(map(len, parcels.values())))
            self._done, self._sending_since = put, None
            async with self._progress:
                self._progress.notify_all()

    async def stop(self) -> None:
        await self._outbox.stop()

    def _too_large(self, topic: str, record: Keyed) -> Sequence[Keyed]:
        log.warning("%s refused a record of %d bytes: raise its max.message.bytes", topic, len(record[1]))
        self._shed.inc()
        return ()
