"""Whether the worker is reading, how far behind it is, and whether it is making progress."""

from collections.abc import Hashable

from aiokafka import TopicPartition

from models.errors import UserError
from stream.core.health import Watch
from stream.kafka.logs import Offsets
from stream.worker.assignment import Fetch
from stream.worker.source import Source

_BUSY_FETCH = 1000  # Records. With so many to do, a worker may leave a partition to wait its turn.
_GIVE_UP_AFTER = 4  # Times the wait before it is called stuck.
_UNREACHABLE_AFTER = 2  # Questions in a row that the brokers did not answer.


class Vitals:
    def __init__(self, source: Source, stuck_after_s: int) -> None:
        self._source, self._stuck_after_s, self._watch = source, stuck_after_s, Watch()
        self._last_fetch: Fetch | None = None
        self._ends: Offsets = {}
        self._fetches = self._busy_fetches = self._batches = self._unanswered = 0

    def fetched(self, fetch: Fetch) -> None:
        self._fetches += 1
        self._busy_fetches += sum(map(len, fetch.records.values())) >= _BUSY_FETCH
        self._last_fetch = fetch._replace(records={})

    def delivered(self) -> None:
        self._batches += 1

    async def measure_lag(self) -> None:
        """A fetch says where a partition ends only while it is being read."""
        if assignment := self._source.assignment:
            ends = await self._source.ends(assignment.partitions)
            self._ends, self._unanswered = ends or {}, self._unanswered + 1 if ends is None else 0

    def lag(self) -> dict[TopicPartition, int]:
        if not (fetch := self._current_fetch()):
            return {}
        done = fetch.assignment.committed | fetch.assignment.finished
        return {
            p: max(offset, fetch.ends.get(p, 0), self._ends.get(p, 0)) - offset for p, offset in done.items()
        }

    def is_behind(self) -> bool:
        return sum(self.lag().values()) >= _BUSY_FETCH

    def watch(self) -> None:
        """Once a second. Raises UserError when the worker has been stuck for long: another may do better."""
        outstanding: dict[str, Hashable] = {"reading": self._fetches}
        if fetch := self._current_fetch():
            if fetch.assignment.is_busy:
                outstanding["answering"] = self._batches
            for partition in fetch.positions.keys() - fetch.assignment.paused():
                if (position := fetch.positions[partition]) < self._ends.get(partition, 0):
                    outstanding["reading {}[{}]".format(*partition)] = position, self._busy_fetches
        self._watch.tick(outstanding)
        if stuck := self._watch.stuck(seconds := _GIVE_UP_AFTER * self._stuck_after_s):
            raise UserError(f"no progress for {seconds} s in {', '.join(stuck)}")

    def stuck(self) -> list[str]:
        """What has work to do and has done none for a while."""
        return self._watch.stuck(self._stuck_after_s)

    def is_ready(self) -> bool:
        """In the consumer group, and reading."""
        return self._current_fetch() is not None and self._unanswered < _UNREACHABLE_AFTER

    def _current_fetch(self) -> Fetch | None:
        fetch = self._last_fetch
        return fetch if fetch and fetch.assignment is self._source.assignment else None
