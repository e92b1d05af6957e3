"""Dead letters on their way through the join. They go with their slices, so that a handover repeats none."""

from collections import deque
from collections.abc import Mapping, Sequence

from aiokafka import TopicPartition

from stream.core.forgetting import Forgotten
from stream.core.gate import LEAST_WEIGHT, Slice
from stream.kafka.dead_letters import DeadLetter


class Refusals:
    def __init__(self, partitions: Mapping[int, TopicPartition], forgotten: Forgotten) -> None:
        self._waiting = {number: deque[DeadLetter]() for number in partitions}
        self._partitions, self._forgotten = partitions, forgotten

    def add(self, letter: DeadLetter) -> None:
        self._waiting[letter.record.partition].append(letter)

    def weight(self) -> int:
        return sum(
            LEAST_WEIGHT + letter.record.size for letters in self._waiting.values() for letter in letters
        )

    def refuse_the_forgotten(self, held: Slice) -> None:
        """Takes their utterances out of the slice."""
        held.utterances, refused = self._forgotten.sift(self._partitions[held.partition], held.utterances)
        if refused:
            letters = [
                *self._waiting[held.partition],
                *(DeadLetter.forgotten(said.record) for said in refused),
            ]
            self._waiting[held.partition] = deque(sorted(letters, key=lambda letter: letter.record.offset))

    def take(self, slices: Sequence[Slice], others: Sequence[DeadLetter]) -> list[DeadLetter]:
        """The others and those of the slices. One of a forgotten device only points to its record."""
        letters = list(others)
        for held in slices:
            waiting = self._waiting[held.partition]
            while waiting and waiting[0].record.offset < held.next_offset:
                letters.append(waiting.popleft())
        return list(map(self._veiled, letters))

    def _veiled(self, letter: DeadLetter) -> DeadLetter:
        record = letter.record
        is_covered = self._forgotten.covers_record(record.key, record.value, record.timestamp, record.place)
        return DeadLetter.forgotten(record) if is_covered else letter
