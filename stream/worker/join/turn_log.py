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
from stream.redis.store import HistoryStore
from stream.worker.join.local import LocalCopies


class TurnLog:
    def __init__(self, dialogues: Dialogues, store: HistoryStore, local: LocalCopies) -> None:
        self._dialogues, self._store, self._board = dialogues, store, store.board
        self._local, self._usual_reach = local.turns, local.turn_reach

    def stored_until(self, partition: int) -> int:
        """The offset of the first turn that Redis lacks."""
        return self._unbroken(partition).until

    async def skip_to(self, offsets: Mapping[int, int], time: int) -> None:
        """Does without the turns before these offsets, which are all from before this time."""
        mended = {partition: max(time, self._unbroken(partition).mended) for partition in offsets}
        await self._board.set_unbroken(
            {p: Unbroken(offset, offset, mended[p]) for p, offset in offsets.items()}
        )

    async def join(
        self, slices: Sequence[Slice], requests: list[Joined], asked: Sequence[Asked], now: int
    ) -> None:
        """Replaces each of the slices' `requests`."""
        unbroken = {held.partition: self._unbroken(held.partition) for held in slices}
        for held in slices:
            unbroken[held.partition] = _extended(unbroken[held.partition], held, now)
        new: dict[str, list[Stored]] = defaultdict(list)

        def place(numbers: Iterable[int], read: Mapping[str, Turns] | None, widest: bool) -> list[int]:
            """Gives those that need more history, and every later one of their devices."""
            lanes = self._lanes(slices, unbroken, now)  # Each time, since a read may have shown an eviction.
            unsettled, stuck = [], set()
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

    def _unbroken(self, partition: int) -> Unbroken:
        known = self._board.unbroken(partition)
        return known if known and known.until < FOREVER else Unbroken(until=0)

    def _lanes(self, slices: Sequence[Slice], unbroken: Mapping[int, Unbroken], now: int) -> list[Lane]:
        """One for each utterance. Any device's turns may be among those that Redis has let go of."""
        lanes, progress = [], self._board.progress
        let_go_until = max(progress.expired_until, progress.evicted_until)
        for held in slices:
            known = unbroken[held.partition]
            kept = replace(known, mended=max(known.mended, let_go_until))
            lane = Lane(held.partition, kept, now, has_evicted=bool(progress.evicted_until))
            lanes += [lane] * len(held.utterances)
        return lanes


def _extended(known: Unbroken, held: Slice, now: int) -> Unbroken:
    """As it will be once the slice is stored."""
    if held.start <= known.until:
        return replace(known, until=max(known.until, held.next_offset))
    # Those that were missed come before this slice in the log.
    began = max((utterance.record_time for utterance in held.utterances[:3]), default=now)
    return Unbroken(held.start, held.next_offset, min(now, began))
