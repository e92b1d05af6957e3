"""Finds the context of utterances that have passed the gate: in the local copies, or else in Redis."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from stream.core import dialogue, events
from stream.core.events import FEEDS, BadRecord, Feed, Utterance
from stream.core.forgetting import Forgotten
from stream.core.gate import Passed, Slice
from stream.core.history import FOREVER
from stream.core.holes import Holes
from stream.core.join import (
    NAMED_REACH,
    NOT_ASKED,
    Joined,
    Lookup,
    PromptLookup,
    ScreenLookup,
    unjoined,
)
from stream.core.progress import Demand
from stream.kafka.logs import Chunk
from stream.redis.store import HistoryStore
from stream.settings import Settings
from stream.worker.assignment import Assignment
from stream.worker.join.local import USUAL_REACH, LocalCopies
from stream.worker.join.turn_log import TurnLog

log = logging.getLogger("deixis.redis")

MOST_RECALLED = 20_000  # Turns, over all of a worker's partitions. Answers wait meanwhile.
_WIDE_READS = 32  # At once. Each may bring hundreds of screens.


class ContextFinder:
    def __init__(
        self,
        assignment: Assignment,
        partitions: Mapping[int, TopicPartition],
        settings: Settings,
        store: HistoryStore,
        model_turns: int,
        forgotten: Forgotten,
    ) -> None:
        """`partitions` are those of the utterances. `model_turns` is how many the model reads."""
        self._assignment, self._partitions, self._store = assignment, partitions, store
        self._lifetimes: dict[Feed, int] = {
            "screens": 1000 * settings.screen_max_age_s,
            "prompts": 1000 * settings.dialogue_silence_s,
        }
        self._settings, self._forgotten, self.local = settings, forgotten, LocalCopies()
        self._unrecalled: set[int] = set()  # Partitions whose turns were not wanted until now.
        self._prepare_for(model_turns)

    def read_turns(self, model_turns: int) -> None:
        """For a change of model. Answers do not wait for turns that the old one never stored."""
        if model_turns != self._model_turns:
            self._unrecalled = set() if self._reads_turns else set(self._partitions)
            self._prepare_for(model_turns)

    def _prepare_for(self, model_turns: int) -> None:
        dialogues = self._settings.dialogues(model_turns)
        self._model_turns, self._reach_ms = model_turns, dialogues.reach_ms
        self.local.want_turns(dialogues.wanted)
        self._turns, self._reads_turns = (
            TurnLog(dialogues, self._store, self.local),
            dialogues.most_earlier > 0,
        )

    @property
    def lifetime_ms(self) -> int:
        """The longest that a screen or a prompt can count."""
        return max(self._lifetimes.values())

    def in_doubt(self, passed: Sequence[Passed], has_prompts: bool) -> list[Joined]:
        """For when Redis cannot be used."""
        requests = [unjoined(said) for held, _ in passed for said in held.utterances]
        return list(map(dialogue.in_doubt, requests)) if has_prompts or self._reads_turns else requests

    async def find(self, passed: Sequence[Passed], has_prompts: bool, now: int) -> list[Joined]:
        screens = functools.partial(ScreenLookup, self._lifetimes["screens"])
        requests = await self._as_of("screens", screens, passed, now)
        if not (has_prompts or self._reads_turns):
            return requests
        starts = {held.partition: held.start for held, _ in reversed(passed)}
        if self._unrecalled and not has_prompts:
            waived, self._unrecalled = self._unrecalled, self._unrecalled - starts.keys()
            starts = {p: start for p, start in starts.items() if p not in waived}
        missing = {p: start for p, start in starts.items() if self._turns.stored_until(p) < start}
        if missing and not await self._recall(missing, passed, has_prompts, now):
            return list(map(dialogue.in_doubt, requests))  # These turns are then recalled with the rest.
        await self._in_dialogues(passed, requests, has_prompts, now)
        return requests

    async def _in_dialogues(
        self, passed: Sequence[Passed], requests: list[Joined], has_prompts: bool, now: int
    ) -> None:
        asked = (
            await self._as_of("prompts", PromptLookup, passed, now)
            if has_prompts
            else [NOT_ASKED] * len(requests)
        )
        await self._turns.join([held for held, _ in passed], requests, asked, now)

    async def _recall(
        self, ends: Mapping[int, int], passed: Sequence[Passed], has_prompts: bool, now: int
    ) -> bool:
        """Stores the last turns before these offsets that Redis lacks, from Kafka. False if not yet."""
        # Their prompts and any tombstones have to be stored first, which only an utterance's fence shows.
        times = [held.demand.since for held, _ in passed if held.utterances]
        if not times or any(each.has_timed_out for each in passed) or self._store.board.is_slow:
            return False
        since = max(0, min(now, *times) - min(self._reach_ms, self.lifetime_ms))
        firsts = await self._assignment.prober.first_since({self._partitions[n]: since for n in ends})
        if firsts is None:
            return False
        starts = {
            p.partition: min(first.offset if first else FOREVER, ends[p.partition])
            for p, first in firsts.items()
        }
        await self._turns.skip_to(
            {n: start for n, start in starts.items() if start > self._turns.stored_until(n)}, since
        )
        most, spans = MOST_RECALLED // len(self._partitions), {}
        for number, end in ends.items():
            spans[self._partitions[number]] = range(max(self._turns.stored_until(number), end - most), end)
        log.info("Redis lacks turns: reading up to %d again from Kafka", sum(map(len, spans.values())))
        try:
            async for chunk in self._assignment.reread(spans):
                held = _as_slice(chunk)
                held.utterances, _ = self._forgotten.sift(chunk.partition, held.utterances)
                recalled = [Passed(held, dict.fromkeys(FEEDS, FOREVER))]
                await self._in_dialogues(recalled, self.in_doubt(recalled, has_prompts), has_prompts, now)
        except KafkaError:
            return False
        return True

    async def _as_of[Found](
        self,
        feed: Feed,
        lookup_with: Callable[[Holes | None], Lookup[Found]],
        passed: Sequence[Passed],
        now: int,
    ) -> list[Found]:
        """From the local copies where they settle it, then from more and more of the history in Redis."""

        def new_lookup() -> Lookup[Found]:
            return lookup_with(Holes.of(self._store.board.progress, feed, self._lifetimes[feed], now))

        local, lookup = self.local.feeds[feed], new_lookup()
        results: list[Found] = []
        unsettled: dict[int, Utterance] = {}
        for held, covered in passed:
            covered_until = covered[feed]
            for utterance in held.utterances:
                found = None
                if utterance.record_time <= covered_until and (utterance.screen is None or feed != "screens"):
                    history = local.get(utterance.device_id)
                    if not (history and (found := lookup.find(utterance, history, widest=False))):
                        unsettled[len(results)] = utterance
                results.append(found or lookup.in_doubt(utterance))
        for reach, together in ((USUAL_REACH, len(results)), (NAMED_REACH, _WIDE_READS)):
            waiting = iter(list(unsettled.items()))
            while some := dict(islice(waiting, together)):
                histories = await self._store.read(feed, some.values(), reach, now)
                lookup = new_lookup()  # Reading may have shown an eviction.
                for index, utterance in some.items():
                    if found := lookup.find(utterance, histories[utterance.device_id], reach == NAMED_REACH):
                        results[index] = found
                        del unsettled[index]
                for device, history in histories.items():
                    local.put(device, history)
        return results


def _as_slice(chunk: Chunk) -> Slice:
    utterances = []
    for record in chunk.records:
        with suppress(BadRecord):
            if utterance := events.decode_utterance(record.value, record.offset, record.timestamp):
                utterances.append(utterance)
    return Slice(chunk.partition.partition, utterances, chunk.start, chunk.next_offset, 0.0, Demand(), {})
