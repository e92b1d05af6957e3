"""The progress that workers share through Redis. It vouches for the histories in `store`.

Format 1, under the deployment's namespace:

{join.v1}:progress    a hash: `epoch` and when it `began`, `changes`, `evictions`, `evicted-at` and any
                      cluster's `shards`; and JSON for each partition: `mark:<n>` of the screens,
                      `prompt-mark:<n>` of the prompts, and `demand:<n>` and `turns:<n>` of the utterances
{join.v1}:changes     a list of JSON arrays of the histories last written, newest last: a device's id for
                      its screens, and otherwise the key. After "" comes each one's time, as text

The two keys share a cluster slot.
"""

import asyncio
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from redis.exceptions import RedisError

from stream.core.dialogue import Unbroken
from stream.core.events import Feed
from stream.core.history import FOREVER, Kind
from stream.core.progress import Demand, Mark, Part, Progress
from stream.redis import scripts as lua
from stream.redis.client import Command, load_scripts, run_all
from stream.redis.connection import Client
from stream.redis.shards import Shards
from stream.settings import Settings

PROGRESS_TTL = 3 * 3600
PREFIXES: dict[Kind, str] = {"screens": "screens.v1:", "prompts": "prompts.v1:", "turns": "turns.v1:"}
SLOW = 0.25  # Seconds for a round trip.
_CHANGES_KEPT = 4096
_NEWS_A_CHANGE = 256
_MARKS: dict[Feed, bytes] = {"screens": b"mark", "prompts": b"prompt-mark"}

_marks, _demands = msgspec.json.Decoder(Mark), msgspec.json.Decoder(Demand)
_texts, _unbroken = msgspec.json.Decoder(list[str]), msgspec.json.Decoder(Unbroken)

# A device's history has changed: by a new event at this time, or by anything else for FOREVER.
News = tuple[Kind, str, int]


class HistoryLost(RedisError):
    """Redis no longer has what it was given: a flush, a failover or another owner. Attach again."""


class Exchange(NamedTuple):
    news: list[News]  # From other workers.
    is_complete: bool  # Otherwise any history may have changed.


class Board:
    def __init__(self, redis: Client, settings: Settings, history_ttl: int) -> None:
        self._redis, self._history_ttl_ms = redis, 1000 * history_ttl
        self._shards, self._expired_until = Shards(redis, settings, PROGRESS_TTL), 0
        self._keys = [settings.qualified("{join.v1}:progress"), settings.qualified("{join.v1}:changes")]
        self._scripts: dict[str, Command] = {}
        self._fields: dict[bytes, bytes] = {}
        self._round_trips = deque([0.0], maxlen=3)
        self.progress = Progress()

    @property
    def is_slow(self) -> bool:
        return min(self._round_trips) > SLOW

    async def attach(self, now: int) -> None:
        """Comes first, and again after any error."""
        scripts = lua.ATTACH, lua.INSPECT, lua.MARK, lua.EXCHANGE
        self._scripts = await load_scripts(self._redis, scripts, changes=_CHANGES_KEPT)
        self._shards.forget_layout()
        shards = await self._shards.fingerprint()
        self._note(await self._call(lua.ATTACH, secrets.token_hex(8), PROGRESS_TTL, now, shards))

    async def exchange(
        self, marks: Mapping[Part, Mark], demands: Mapping[int, Demand], news: Sequence[News]
    ) -> Exchange:
        """Publishes this worker's progress and learns the others'. Comes after a write has succeeded."""
        updates: list[bytes] = []
        for part, mark in marks.items():
            # A mark moves only from where this worker left it, so none ever covers a lost write.
            updates += _field(part), self._fields.get(_field(part), b""), msgspec.json.encode(mark)
        for partition, demand in demands.items():
            updates += b"demand:%d" % partition, b"", msgspec.json.encode(demand)
        changes = [
            _pack(news[start : start + _NEWS_A_CHANGE]) for start in range(0, len(news), _NEWS_A_CHANGE)
        ]
        known, before = (self._fields[b"epoch"], PROGRESS_TTL, self._fields[b"changes"]), self.progress
        reply = await self._call(lua.EXCHANGE, *known, len(updates) // 3, *updates, *changes)
        if not reply:
            raise HistoryLost
        fields, unseen, missed = reply
        self._note(fields)
        if self.progress.has_lost_since(before):
            raise HistoryLost
        return Exchange([each for change in unseen for each in _unpack(change)], not missed)

    async def vouch_for(self, reads: Sequence[Command], now: int) -> list[Any]:
        """Their replies. An empty one proves nothing unless Redis still has all that it had."""
        *replies, flat = await run_all(self._redis, [*reads, self._command(lua.INSPECT, now)])
        fields = dict(zip(flat[::2], flat[1::2], strict=True))
        self._expired_until = now - self._history_ttl_ms
        latest = _parse(fields, self._expired_until)
        if fields.get(b"epoch") != self._fields[b"epoch"] or latest.has_lost_since(self.progress):
            raise HistoryLost
        if await self._shards.fingerprint() != self._fields.get(b"shards", b""):
            raise HistoryLost
        # Newer marks count only with the news that came before them.
        self.progress = msgspec.structs.replace(latest, marks=self.progress.marks)
        return replies

    async def require_unmoved(self, parts: Iterable[Part]) -> None:
        fields = list(map(_field, parts))
        if await run_all(self._redis, [("HMGET", self._keys[0], *fields)]) != [
            [self._fields[f] for f in fields]
        ]:
            raise HistoryLost

    async def drop_every_copy(self) -> None:
        await run_all(self._redis, [("EVAL", lua.DROP_COPIES, 2, *self._keys)])

    def unbroken(self, partition: int) -> Unbroken | None:
        field = self._fields.get(b"turns:%d" % partition)
        return _unbroken.decode(field) if field else None

    async def set_unbroken(self, unbroken: Mapping[int, Unbroken]) -> None:
        fields = {
            b"turns:%d" % partition: msgspec.json.encode(state) for partition, state in unbroken.items()
        }
        updates = (
            part for field, value in fields.items() for part in (field, self._fields.get(field, b""), value)
        )
        if not await self._call(lua.MARK, self._fields[b"epoch"], *updates):
            raise HistoryLost
        self._fields |= fields

    def _command(self, script: str, *arguments: bytes | str | int) -> Command:
        return *self._scripts[script], 2, *self._keys, *arguments

    async def _call(self, script: str, *arguments: bytes | str | int) -> Any:
        clock = asyncio.get_running_loop().time
        began = clock()
        (reply,) = await run_all(self._redis, [self._command(script, *arguments)])
        self._round_trips.append(clock() - began)
        return reply

    def _note(self, flat: list[bytes]) -> None:
        self._fields = dict(zip(flat[::2], flat[1::2], strict=True))
        self.progress = _parse(self._fields, self._expired_until)


def _field(part: Part) -> bytes:
    return b"%b:%d" % (_MARKS[part[0]], part[1])


def _pack(news: Sequence[News]) -> bytes:
    names = [device if kind == "screens" else PREFIXES[kind] + device for kind, device, _ in news]
    return msgspec.json.encode([*names, "", *[str(time) for _, _, time in news]])


def _unpack(change: bytes) -> Iterator[News]:
    """A device's id may look like a key, so a key may mean either."""
    texts = _texts.decode(change)
    end = texts.index("")
    for name, text in zip(texts[:end], texts[end + 1 :], strict=True):
        timestamp = int(text)
        if ".v1:" in name:
            for kind, prefix in PREFIXES.items():
                if name.startswith(prefix):
                    yield kind, name.removeprefix(prefix), timestamp
                    timestamp = FOREVER
        yield "screens", name, timestamp


def _parse(fields: Mapping[bytes, bytes], expired_until: int) -> Progress:
    has_expired = int(fields.get(b"began", 0)) < expired_until  # An epoch begins by storing everything anew.
    named = [(*field.partition(b":")[::2], value) for field, value in fields.items()]
    return Progress(
        {
            (feed, int(partition)): _marks.decode(value)
            for feed, name in _MARKS.items()
            for kind, partition, value in named
            if kind == name
        },
        {int(partition): _demands.decode(value) for kind, partition, value in named if kind == b"demand"},
        expired_until if has_expired else 0,
        int(fields.get(b"evicted-at", 0)),
    )
