"""Gives each utterance its prompt and earlier turns, and stores it as a turn before it is answered.

Only the worker that owns a device's utterances writes its turns, so its local copies stay true. Unlike
screens and prompts, turns are not read again from Kafka. Redis records how far they are unbroken instead,
so that an answer which may lack one says so.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stream.core.dialogue import Dialogues, Unbroken
from stream.core.gate import Slice
from stream.core.history import History, LocalHistories
from stream.core.join import NAMED_REACH, Asked, Joined
from stream.worker.store import HistoryStore, spans_of

USUAL_TURNS = 12  # How many of a device's are read or copied at first.


class _Waiting(NamedTuple):
    number: int
    partition: int
    asked: Asked


class TurnLog:
    def __init__(
        self, dialogues: Dialogues, store: HistoryStore, local: LocalHistories, offsets: Mapping[int, int]
    ) -> None:
        """`offsets` are those of each partition's first utterance."""
        self._dialogues, self._store, self._local = dialogues, store, local
        self._offsets = dict(offsets)
        self.attached_at = 0  # When Redis was last reached. No turn was missed after that.

    def advance(self, slices: Sequence[Slice]) -> None:
        """Comes after every batch, whether or not its turns were stored."""
        self._offsets.update((held.partition, held.next_offset) for held in slices)

    async def excuse(self) -> None:
        """Until the first prompt is sent, a turn that is not stored is not missed."""
        if any(self._store.unbroken(partition) != Unbroken() for partition in self._offsets):
            await self._store.write_turns({}, dict.fromkeys(self._offsets, Unbroken()), 0, 0)

    async def join(
        self,
        slices: Sequence[Slice],
        requests: list[Joined],
        asked: Sequence[Asked],
        needed_since: int,
        now: int,
    ) -> None:
        """Replaces each of the slices' `requests`."""
        unbroken = {held.partition: self._unbroken(held) for held in slices}
        partitions = (held.partition for held in slices for _ in held.utterances)
        waiting = list(map(_Waiting, range(len(requests)), partitions, asked))
        written: dict[str, list[bytes]] = defaultdict(list)

        def place(histories: Mapping[str, History] | None, widest: bool) -> list[_Waiting]:
            """Gives those that need more history, and every later one of their devices."""
            unsettled, stuck = [], set()
            for turn in waiting:
                number, partition, prompt = turn
                device, placed = requests[number].utterance.device_id, None
                history = self._local.get(device) if histories is None else histories[device]
                if history and device not in stuck:
                    placed = self._dialogues.place(
                        requests[number], partition, prompt, history, unbroken[partition], widest
                    )
                if not history or not placed:
                    unsettled.append(turn)
                    stuck.add(device)
                    continue
                requests[number], entry = placed
                if entry:
                    written[device].append(entry)
                    if histories is None:
                        self._local.add(device, entry)
                    else:
                        history.add(entry)
            return unsettled

        waiting = place(None, widest=False)
        for reach in (USUAL_TURNS, NAMED_REACH):
            if waiting:
                spans = spans_of(requests[turn.number].utterance for turn in waiting)
                histories = await self._store.read("turns", spans, reach)
                for device, history in histories.items():
                    for entry in written.get(device, ()):
                        history.add(entry)
                waiting = place(histories, widest=reach == NAMED_REACH)
                for device, history in histories.items():
                    self._local.put(device, history)
        await self._store.write_turns(written, unbroken, needed_since, now)

    def _unbroken(self, held: Slice) -> Unbroken:
        """As it will be once the slice is stored."""
        start, known = (
            self._offsets[held.partition],
            self._store.unbroken(held.partition) or Unbroken(until=0),
        )
        if known.until < start:
            # In a backlog they are older still: they come before this slice in the log.
            times = sorted(utterance.record_time for utterance in held.utterances[:3]) or [self.attached_at]
            return Unbroken(start, held.next_offset, min(self.attached_at, times[len(times) // 2]))
        return Unbroken(known.since, held.next_offset, known.mended)
