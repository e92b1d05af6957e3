"""Gives each utterance its prompt and earlier turns, and stores it as a turn before it is answered.

Only the worker that owns a device's utterances writes its turns, so its local copies stay true. Redis records
the offsets between which it has every turn. That shows which to recall from Kafka, and where there are too
many for that, which answers may lack one.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from stream.core.dialogue import Dialogues, Lane, Unbroken
from stream.core.gate import Slice
from stream.core.history import FOREVER
from stream.core.join import NAMED_REACH, Asked, Joined
from stream.core.turns import Stored, Turns
from stream.worker.local import LocalCopies
from stream.worker.store import HistoryStore


class TurnLog:
    def __init__(self, dialogues: Dialogues, store: HistoryStore, local: LocalCopies) -> None:
        self._dialogues, self._store, self._board = dialogues, store, store.board
        self._local, self._usual_reach = local.turns, local.turn_reach

    async def excuse(self, partitions: Iterable[int]) -> None:
        """Until the first prompt is sent, a turn that is not stored is not missed."""
        if unexcused := [p for p in partitions if self._board.unbroken(p) != Unbroken()]:
            await self._board.set_unbroken(dict.fromkeys(unexcused, Unbroken()))

    def stored_until(self, partition: int) -> int:
        """The offset of the first turn that Redis lacks. None is excused for a model that reads them."""
        known = self._board.unbroken(partition)
        return known.until if known and not (known.until == FOREVER and self._dialogues.most_earlier) else 0

    async def join(
        self, slices: Sequence[Slice], requests: list[Joined], asked: Sequence[Asked], now: int
    ) -> None:
        """Replaces each of the slices' `requests`."""
        unbroken: dict[int, Unbroken] = {}
        for held in slices:
            unbroken[held.partition] = self._extended(unbroken.get(held.partition), held, now)
        new: dict[str, list[Stored]] = defaultdict(list)

        def place(numbers: Iterable[int], read: Mapping[str, Turns] | None, widest: bool) -> list[int]:
            """Gives those that need more history, and every later one of their devices."""
            unsettled, stuck, lanes = [], set(), self._lanes(slices, unbroken, now)
            for n in numbers:
                device = requests[n].utterance.device_id
                known = None if device in stuck else self._local.get(device) if read is None else read[device]
                placed = known and self._dialogues.place(requests[n], asked[n], lanes[n], known, widest)
                if not placed:
                    unsettled.append(n)
                    stuck.add(device)
                    continue
                requests[n], turn = placed
                if turn:
                    new[device].append(turn)
                    if read is None:
                        self._local.add(device, turn)
                    else:
                        read[device].add(turn)
            return unsettled

        waiting = place(range(len(requests)), None, widest=False)
        for reach in (self._usual_reach, NAMED_REACH):
            if waiting:
                histories = await self._store.read(
                    "turns", (requests[n].utterance for n in waiting), reach, now
                )
                read = {device: Turns.of(history) for device, history in histories.items()}
                for device, known in read.items():
                    for turn in new.get(device, ()):
                        known.add(turn)
                waiting = place(waiting, read, widest=reach == NAMED_REACH)
                for device, known in read.items():
                    self._local.put(device, known)
        await self._store.write_turns(new, self._board.progress.needed_since(unbroken), now)
        await self._board.set_unbroken(unbroken)

    def _extended(self, known: Unbroken | None, held: Slice, now: int) -> Unbroken:
        """As it will be once the slice is stored."""
        if known is None:
            until = self.stored_until(held.partition)
            known = replace(self._board.unbroken(held.partition) or Unbroken(), until=until)
        if known.until < held.start:
            # Those that were missed come before this slice in the log.
            times = sorted(utterance.record_time for utterance in held.utterances[:3]) or [now]
            return Unbroken(held.start, held.next_offset, min(now, times[len(times) // 2]))
        is_further = held.next_offset < known.until < FOREVER  # This is a replay.
        return known if is_further else replace(known, until=held.next_offset)

    def _lanes(self, slices: Sequence[Slice], unbroken: Mapping[int, Unbroken], now: int) -> list[Lane]:
        """One for each utterance. An eviction may have taken any device's turns."""
        lanes, evicted_at = [], self._board.progress.evicted_at
        for held in slices:
            known = unbroken[held.partition]
            if evicted_at > known.mended:
                known = replace(known, mended=evicted_at)
            lanes += [Lane(held.partition, known, now)] * len(held.utterances)
        return lanes
