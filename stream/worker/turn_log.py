"""Gives each utterance its prompt and earlier turns, and stores it as a turn before it is answered.

Only the worker that owns a device's utterances writes its turns, so its local copies stay true. Unlike
screens and prompts, turns are not read again from Kafka. Redis records how far they are unbroken instead,
so that an answer which may lack one says so.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from stream.core.copies import Copies
from stream.core.dialogue import Dialogues, Lane, Unbroken
from stream.core.gate import Slice
from stream.core.join import NAMED_REACH, Asked, Joined
from stream.core.turns import Stored, Turns
from stream.worker.store import HistoryStore, spans_of

LOCAL_BYTES = 192 << 20
_SPARE = 2  # Turns read or copied beyond those that an utterance needs, for a repeat or a late one.


class TurnLog:
    def __init__(self, dialogues: Dialogues, store: HistoryStore, offsets: Mapping[int, int]) -> None:
        """`offsets` are those of each partition's first utterance."""
        self._dialogues, self._store, self._offsets = dialogues, store, dict(offsets)
        self.local = Copies[Turns](LOCAL_BYTES, dialogues.wanted + _SPARE)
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
        lanes: list[Lane] = []
        for held in slices:
            lanes += [Lane(held.partition, unbroken[held.partition])] * len(held.utterances)
        new: dict[str, list[Stored]] = defaultdict(list)

        def place(numbers: Iterable[int], read: Mapping[str, Turns] | None, widest: bool) -> list[int]:
            """Gives those that need more history, and every later one of their devices."""
            unsettled, stuck = [], set()
            for n in numbers:
                device = requests[n].utterance.device_id
                known = None if device in stuck else self.local.get(device) if read is None else read[device]
                placed = known and self._dialogues.place(requests[n], asked[n], lanes[n], known, widest)
                if not placed:
                    unsettled.append(n)
                    stuck.add(device)
                    continue
                requests[n], turn = placed
                if turn:
                    new[device].append(turn)
                    if read is None:
                        self.local.add(device, turn)
                    else:
                        read[device].add(turn)
            return unsettled

        waiting = place(range(len(requests)), None, widest=False)
        for reach in (self._dialogues.wanted + _SPARE, NAMED_REACH):
            if waiting:
                histories = await self._store.read(
                    "turns", spans_of(requests[n].utterance for n in waiting), reach
                )
                read = {device: Turns.of(history) for device, history in histories.items()}
                for device, known in read.items():
                    for turn in new.get(device, ()):
                        known.add(turn)
                waiting = place(waiting, read, widest=reach == NAMED_REACH)
                for device, known in read.items():
                    self.local.put(device, known)
        await self._store.write_turns(new, unbroken, needed_since, now)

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
