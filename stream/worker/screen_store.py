"""Screen histories in Redis, and the progress that workers share through it.

Format 1, under the deployment's namespace:

screens.v1:<device>          a sorted set of the device's entries (see core.history), all at score 0
{join.v1}:progress           a hash: `mark:<partition>` and `demand:<partition>` as JSON, `epoch`, `changes`
{join.v1}:changes            a list of JSON arrays of the devices last written, newest last

Every operation touches one device's key, or the two progress keys, which share a cluster slot.
Writing the same screens again changes nothing.
"""

import logging
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from models.errors import UserError
from stream.core.history import TRIMMED, History, bound_after, entry_time, origin
from stream.core.progress import LONG_BACKLOG, MARGIN_MS, Demand, Mark, Progress
from stream.settings import Settings
from stream.worker import redis_scripts as lua

log = logging.getLogger("deixis.redis")

KEPT_SCREENS = 128  # For each device, however old. Screens that utterances may still need are kept besides,
MOST_SCREENS = LONG_BACKLOG + 15_000  # up to this many.
_PROGRESS_TTL = 3 * 3600
_CHANGES_KEPT = 4096
_DEVICES_A_CHANGE = 256
_TIMEOUT = 2.0

_marks, _demands = msgspec.json.Decoder(Mark), msgspec.json.Decoder(Demand)
_devices = msgspec.json.Decoder(list[str])


class HistoryLost(RedisError):
    """Redis no longer has what it was given: a flush, a failover or another owner. Attach again."""


class DeviceWrite(NamedTuple):
    forgotten_at: int | None  # The record time of a tombstone that comes before the entries.
    entries: list[bytes]


class Exchange(NamedTuple):
    progress: Progress
    changed: list[str] | None  # Devices that other workers have written; None if that may be any.


def connect(settings: Settings) -> Redis:
    """Nothing is retried unseen: after any failure the caller attaches again."""
    return Redis.from_url(
        settings.redis_url,
        socket_timeout=_TIMEOUT,
        socket_connect_timeout=_TIMEOUT,
        retry=Retry(NoBackoff(), 0),
    )


async def require_redis(settings: Settings) -> None:
    try:
        async with connect(settings) as redis:
            await redis.eval("return 1", 0)
            with suppress(RedisError):  # Not every server or user allows INFO.
                memory = await redis.info("memory")
                if memory.get("maxmemory") and memory.get("maxmemory_policy") != "noeviction":
                    log.warning(
                        "Redis may evict screens unnoticed when full: set maxmemory-policy noeviction"
                    )
    except (RedisError, OSError, ValueError, TypeError) as error:
        where = settings.redis_address()
        raise UserError(
            f"cannot use Redis at {where} ({type(error).__name__}): check DEIXIS_REDIS_URL"
        ) from None


class ScreenStore:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._prefix = settings.qualified("screens.v1:")
        self._shared = [settings.qualified("{join.v1}:progress"), settings.qualified("{join.v1}:changes")]
        # Progress expires well before any screen that it vouches for and that is not yet stale.
        self._ttl = 2 * _PROGRESS_TTL + settings.screen_max_age_s
        self._scripts: dict[str, str] = {}
        self._fields: dict[bytes, bytes] = {}
        self._progress = Progress()

    async def attach(self) -> Progress:
        """Comes first, and again after any error."""
        trimmed = "".join(f"\\{byte:03}" for byte in TRIMMED)
        constants = {"trimmed": trimmed, "kept": KEPT_SCREENS, "most": MOST_SCREENS, "changes": _CHANGES_KEPT}
        for script in (lua.ADD, lua.FORGET, lua.READ, lua.ATTACH, lua.EXCHANGE):
            self._scripts[script] = await self._redis.script_load(script % constants)
        return self._note(await self._call(lua.ATTACH, secrets.token_hex(8), _PROGRESS_TTL))

    async def write(self, writes: Mapping[str, DeviceWrite], needed_since: int, marks: Iterable[int]) -> None:
        """`needed_since` is the earliest time that any utterance in the log may ask about.

        `marks` are the partitions that the writes came from.
        """
        if any(write.forgotten_at is not None for write in writes.values()):
            # Unlike a screen, a tombstone does harm if a worker that has been replaced applies it late.
            await self._require_unmoved(marks)
        pipeline = self._redis.pipeline(transaction=False)
        for device, (forgotten_at, entries) in writes.items():
            key = self._prefix + device
            if forgotten_at is not None:
                pipeline.evalsha(self._scripts[lua.FORGET], 1, key, self._ttl, origin(forgotten_at))
            if entries:
                # Speech that is not in the log yet began shortly before the device's own latest screen.
                needed = bound_after(max(0, min(needed_since, entry_time(entries[-1])) - MARGIN_MS))
                pipeline.evalsha(self._scripts[lua.ADD], 1, key, self._ttl, needed, *entries)
        await _execute(pipeline)

    async def read(self, spans: Mapping[str, tuple[int, int]], reach: int) -> dict[str, History]:
        """Each device's history between two times, with `reach` more entries on each side."""
        pipeline = self._redis.pipeline(transaction=False)
        for device, (since, until) in spans.items():
            bounds = bound_after(since), bound_after(until)
            pipeline.evalsha(self._scripts[lua.READ], 1, self._prefix + device, *bounds, reach)
        # An empty history proves nothing unless Redis still has all that it had.
        pipeline.hgetall(self._shared[0])
        *histories, fields = await _execute(pipeline)
        if fields.get(b"epoch") != self._fields[b"epoch"] or _parse(fields).has_lost_since(self._progress):
            raise HistoryLost
        return {
            device: History.around(entries, *span, reach)
            for (device, span), entries in zip(spans.items(), histories, strict=True)
        }

    async def exchange(
        self, marks: Mapping[int, Mark], demands: Mapping[int, Demand], written: Sequence[str]
    ) -> Exchange:
        """Publishes this worker's progress and learns the others'. Comes after a `write` has succeeded."""
        updates: list[bytes] = []
        for kind, states in (("mark", marks), ("demand", demands)):
            for partition, state in states.items():
                field, value = f"{kind}:{partition}".encode(), msgspec.json.encode(state)
                # A mark moves only from where this worker left it, so none ever covers a lost write.
                updates += field, self._fields.get(field, b"") if kind == "mark" else b"", value
        changes = [
            msgspec.json.encode(written[start : start + _DEVICES_A_CHANGE])
            for start in range(0, len(written), _DEVICES_A_CHANGE)
        ]
        known = self._fields[b"epoch"], _PROGRESS_TTL, self._fields[b"changes"]
        reply = await self._call(lua.EXCHANGE, *known, len(updates) // 3, *updates, *changes)
        if not reply:
            raise HistoryLost
        fields, news, missed = reply
        changed = [device for change in news for device in _devices.decode(change)]
        before = self._progress
        if self._note(fields).has_lost_since(before):
            raise HistoryLost
        return Exchange(self._progress, None if missed else changed)

    async def _require_unmoved(self, partitions: Iterable[int]) -> None:
        fields = [b"mark:%d" % partition for partition in partitions]
        if await self._redis.hmget(self._shared[0], fields) != [self._fields[field] for field in fields]:
            raise HistoryLost

    async def _call(self, script: str, *arguments: bytes | str | int) -> Any:
        return await self._redis.evalsha(self._scripts[script], 2, *self._shared, *arguments)

    def _note(self, flat: list[bytes]) -> Progress:
        self._fields = dict(zip(flat[::2], flat[1::2], strict=True))
        self._progress = _parse(self._fields)
        return self._progress


async def _execute(pipeline: Pipeline) -> list[Any]:
    # Left to raise an error itself, redis-py would quote the command, and so a screen's text.
    replies: list[Any] = await pipeline.execute(raise_on_error=False)
    for reply in replies:
        if isinstance(reply, RedisError):
            raise reply
    return replies


def _parse(fields: Mapping[bytes, bytes]) -> Progress:
    named = [(*field.partition(b":")[::2], value) for field, value in fields.items()]
    return Progress(
        {int(partition): _marks.decode(value) for kind, partition, value in named if kind == b"mark"},
        {int(partition): _demands.decode(value) for kind, partition, value in named if kind == b"demand"},
    )
