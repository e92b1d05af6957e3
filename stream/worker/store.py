"""Histories in Redis, and the progress that workers share through it.

Format 1, under the deployment's namespace:

screens.v1:<device>   a sorted set of the device's entries (see core.history), all at score 0
prompts.v1:<device>   the same
turns.v1:<device>     the same, of core.turns
{join.v1}:progress    a hash: `epoch`, `changes`, and JSON for each partition: `mark:<n>` of the screens,
                      `prompt-mark:<n>` of the prompts, and `demand:<n>` and `turns:<n>` of the utterances
{join.v1}:changes     a list of JSON arrays of the histories last written, newest last: a device's id for
                      its screens, and otherwise the key

Every operation touches one device's key, or the two progress keys, which share a cluster slot.
Writing the same entries again changes nothing.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from models.schema import TURNS
from stream.core.dialogue import Unbroken
from stream.core.events import Feed, Utterance
from stream.core.history import TRIMMED, History, Kind, bound_after, entry_time, origin
from stream.core.progress import LONG_BACKLOG, MARGIN_MS, Demand, Mark, Part, Progress
from stream.core.turns import Stored
from stream.settings import Settings
from stream.worker import redis_scripts as lua
from stream.worker.redis_client import Command, run_all

KEPT_ENTRIES = 128  # For each device and kind. Those that utterances may still need are kept besides,
MOST_ENTRIES = LONG_BACKLOG + 15_000  # up to this many.
_PROGRESS_TTL = 3 * 3600
_CHANGES_KEPT = 4096
_DEVICES_A_CHANGE = 256

_marks, _demands = msgspec.json.Decoder(Mark), msgspec.json.Decoder(Demand)
_names, _unbroken = msgspec.json.Decoder(list[str]), msgspec.json.Decoder(Unbroken)
_MARKS: dict[Feed, bytes] = {"screens": b"mark", "prompts": b"prompt-mark"}
_PREFIXES: dict[Kind, str] = {"screens": "screens.v1:", "prompts": "prompts.v1:", "turns": "turns.v1:"}

Name = tuple[Kind, str]  # Of one device's history.


class HistoryLost(RedisError):
    """Redis no longer has what it was given: a flush, a failover or another owner. Attach again."""


class DeviceWrite(NamedTuple):
    forgotten_at: int | None  # The record time of a tombstone that comes before the entries.
    entries: list[bytes]


class Exchange(NamedTuple):
    progress: Progress
    changed: list[Name] | None  # What other workers have written; None if that may be any.


class HistoryStore:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._prefixes = {kind: settings.qualified(prefix) for kind, prefix in _PREFIXES.items()}
        self._shared = [settings.qualified("{join.v1}:progress"), settings.qualified("{join.v1}:changes")]
        # Progress expires well before any entry that it vouches for and that is not yet stale.
        self._ttl = 2 * _PROGRESS_TTL + max(settings.screen_max_age_s, settings.dialogue_silence_s)
        self._scripts: dict[str, Command] = {}  # How to call each.
        self._fields: dict[bytes, bytes] = {}
        self._progress = Progress()

    async def attach(self) -> Progress:
        """Comes first, and again after any error."""
        trimmed = "".join(f"\\{byte:03}" for byte in TRIMMED)
        constants = {"trimmed": trimmed, "kept": KEPT_ENTRIES, "most": MOST_ENTRIES}
        constants |= {"lead": TURNS, "changes": _CHANGES_KEPT}
        for script in (lua.ADD, lua.FORGET, lua.READ, lua.ATTACH, lua.MARK, lua.EXCHANGE):
            self._scripts[script] = "EVALSHA", await self._redis.script_load(script % constants)
        return self._note(await self._call(lua.ATTACH, secrets.token_hex(8), _PROGRESS_TTL))

    async def write(
        self, writes: Mapping[Name, DeviceWrite], needed_since: int, marks: Iterable[Part]
    ) -> None:
        """`needed_since` is the earliest time that any utterance in the log may ask about.

        `marks` are the partitions that the writes came from.
        """
        if any(write.forgotten_at is not None for write in writes.values()):
            # Unlike an entry, a tombstone does harm if a worker that has been replaced applies it late.
            await self._require_unmoved(marks)
        calls: list[Command] = []
        for (kind, device), (forgotten_at, entries) in writes.items():
            key = self._prefixes[kind] + device
            if forgotten_at is not None:
                calls.append((*self._scripts[lua.FORGET], 1, key, self._ttl, origin(forgotten_at)))
            if entries:
                # Speech that is not in the log yet began shortly before the device's own latest entry.
                needed = bound_after(max(0, min(needed_since, entry_time(entries[-1])) - MARGIN_MS))
                calls.append((*self._scripts[lua.ADD], 1, key, self._ttl, needed, b"", *entries))
        await run_all(self._redis, calls)

    def unbroken(self, partition: int) -> Unbroken | None:
        field = self._fields.get(b"turns:%d" % partition)
        return _unbroken.decode(field) if field else None

    async def write_turns(
        self,
        turns: Mapping[str, Sequence[Stored]],
        unbroken: Mapping[int, Unbroken],
        needed_since: int,
        now: int,
    ) -> None:
        """A device that keeps talking never lets its key expire, so its old turns are deleted here."""
        calls: list[Command] = []
        for device, stored in turns.items():
            key, needed = self._prefixes["turns"] + device, min(needed_since, stored[0].timestamp)
            expired = bound_after(max(0, min(needed, now) - 1000 * self._ttl))  # A timestamp may be wrong.
            entries = map(Stored.entry, stored)
            calls.append((*self._scripts[lua.ADD], 1, key, self._ttl, needed.to_bytes(8), expired, *entries))
        await run_all(self._redis, calls)
        fields = {
            b"turns:%d" % partition: msgspec.json.encode(state) for partition, state in unbroken.items()
        }
        updates = (
            part for field, value in fields.items() for part in (field, self._fields.get(field, b""), value)
        )
        if not await self._call(lua.MARK, self._fields[b"epoch"], *updates):
            raise HistoryLost
        self._fields |= fields

    async def read(self, kind: Kind, spans: Mapping[str, tuple[int, int]], reach: int) -> dict[str, History]:
        """Each device's history between two times, with `reach` more entries on each side."""
        calls: list[Command] = [
            (
                *self._scripts[lua.READ],
                1,
                self._prefixes[kind] + device,
                bound_after(since),
                bound_after(until),
                reach,
            )
            for device, (since, until) in spans.items()
        ]
        histories = await run_all(self._redis, calls)
        # An empty history proves nothing unless Redis still has all that it had.
        fields: Any = await self._redis.hgetall(self._shared[0])
        if fields.get(b"epoch") != self._fields[b"epoch"] or _parse(fields).has_lost_since(self._progress):
            raise HistoryLost
        return {
            device: History.around(entries, *span, reach)
            for (device, span), entries in zip(spans.items(), histories, strict=True)
        }

    async def exchange(
        self, marks: Mapping[Part, Mark], demands: Mapping[int, Demand], written: Iterable[Name]
    ) -> Exchange:
        """Publishes this worker's progress and learns the others'. Comes after a `write` has succeeded."""
        updates: list[bytes] = []
        for part, mark in marks.items():
            # A mark moves only from where this worker left it, so none ever covers a lost write.
            updates += _field(part), self._fields.get(_field(part), b""), msgspec.json.encode(mark)
        for partition, demand in demands.items():
            updates += b"demand:%d" % partition, b"", msgspec.json.encode(demand)
        names = [device if kind == "screens" else _PREFIXES[kind] + device for kind, device in written]
        changes = [
            msgspec.json.encode(names[start : start + _DEVICES_A_CHANGE])
            for start in range(0, len(names), _DEVICES_A_CHANGE)
        ]
        known = self._fields[b"epoch"], _PROGRESS_TTL, self._fields[b"changes"]
        reply = await self._call(lua.EXCHANGE, *known, len(updates) // 3, *updates, *changes)
        if not reply:
            raise HistoryLost
        fields, news, missed = reply
        changed = [name for change in news for name in _meant(_names.decode(change))]
        before = self._progress
        if self._note(fields).has_lost_since(before):
            raise HistoryLost
        return Exchange(self._progress, None if missed else changed)

    async def _require_unmoved(self, parts: Iterable[Part]) -> None:
        fields = list(map(_field, parts))
        if await self._redis.hmget(self._shared[0], fields) != [self._fields[field] for field in fields]:
            raise HistoryLost

    async def _call(self, script: str, *arguments: bytes | str | int) -> Any:
        (reply,) = await run_all(self._redis, [(*self._scripts[script], 2, *self._shared, *arguments)])
        return reply

    def _note(self, flat: list[bytes]) -> Progress:
        self._fields = dict(zip(flat[::2], flat[1::2], strict=True))
        self._progress = _parse(self._fields)
        return self._progress


def spans_of(utterances: Iterable[Utterance]) -> dict[str, tuple[int, int]]:
    """Each device's first and last time, for `read`."""
    spans: dict[str, tuple[int, int]] = {}
    for utterance in utterances:
        since, until = spans.get(utterance.device_id, (utterance.timestamp,) * 2)
        spans[utterance.device_id] = min(since, utterance.timestamp), max(until, utterance.timestamp)
    return spans


def _field(part: Part) -> bytes:
    return b"%b:%d" % (_MARKS[part[0]], part[1])


def _meant(names: Iterable[str]) -> Iterator[Name]:
    """A device's id may look like a key, so a key may mean either."""
    for name in names:
        yield "screens", name
        if ".v1:" in name:
            yield from ((kind, name.removeprefix(prefix)) for kind, prefix in _PREFIXES.items())


def _parse(fields: Mapping[bytes, bytes]) -> Progress:
    named = [(*field.partition(b":")[::2], value) for field, value in fields.items()]
    return Progress(
        {
            (feed, int(partition)): _marks.decode(value)
            for feed, name in _MARKS.items()
            for kind, partition, value in named
            if kind == name
        },
        {int(partition): _demands.decode(value) for kind, partition, value in named if kind == b"demand"},
    )
