"""Histories in Redis.

Format 1, under the deployment's namespace:

screens.v1:<device>   a sorted set of the device's entries (see core.history), all at score 0
prompts.v1:<device>   the same
turns.v1:<device>     the same, of core.turns

Every operation touches one device's key. Writing the same entries again changes nothing, and neither does
writing them late.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from models.schema import TURNS
from stream.core.durations import DAY
from stream.core.events import LONGEST_SPEECH_MS, Utterance
from stream.core.forgetting import Forgotten
from stream.core.history import TRIMMED, History, Kind, bound_after, entry_time
from stream.core.progress import LONG_BACKLOG, MARGIN_MS, Part
from stream.core.turns import Stored
from stream.redis import scripts as lua
from stream.redis.board import PREFIXES, PROGRESS_TTL, Board
from stream.redis.client import Command, load_scripts, responds, run_all
from stream.redis.connection import Client
from stream.settings import Settings

KEPT_ENTRIES = 128  # For each device and kind. Those that utterances may still need are kept besides,
MOST_ENTRIES = LONG_BACKLOG + 15_000  # up to this many,
MOST_BYTES = 48 << 20  # or about this much.

Name = tuple[Kind, str]  # Of one device's history.


class DeviceWrite(NamedTuple):
    tombstone: bytes | None  # The origin of one that comes before the entries.
    entries: list[bytes]


class HistoryStore:
    def __init__(self, redis: Client, settings: Settings, forgotten: Forgotten) -> None:
        self._forgotten = forgotten
        self._prefixes = {kind: settings.qualified(prefix) for kind, prefix in PREFIXES.items()}
        # Progress expires well before any entry that it vouches for and that is not yet stale.
        self._ttl = 2 * PROGRESS_TTL + max(settings.screen_max_age_s, settings.dialogue_silence_s)
        self._redis, self.board = redis, Board(redis, settings, self._ttl)
        self._retention_ms = max(1000 * self._ttl, round(settings.retention_days * DAY))
        self._scripts: dict[str, Command] = {}

    async def responds(self) -> bool:
        return await responds(self._redis)

    async def attach(self, now: int) -> None:
        """Comes first, and again after any error."""
        self._scripts = await load_scripts(
            self._redis,
            (lua.ADD, lua.FORGET, lua.READ),
            trimmed="".join(f"\\{byte:03}" for byte in TRIMMED),
            ttl=self._ttl,
            kept=KEPT_ENTRIES,
            most=MOST_ENTRIES,
            most_bytes=MOST_BYTES,
            lead=TURNS,
        )
        await self.board.attach(now)

    async def write(
        self, writes: Mapping[Part, Mapping[Name, DeviceWrite]], needed_since: int, now: int
    ) -> dict[Name, History]:
        """Gives the histories that these writes began, which then need no reading.

        `needed_since` is the earliest time that any utterance in the log may ask about.
        """
        calls: list[Command] = []
        added: dict[int, tuple[Name, list[bytes]]] = {}  # By call.
        add, future, forgets = self._scripts[lua.ADD], bound_after(now + MARGIN_MS), False
        for part, by_name in writes.items():
            reading = self.board.progress.marks[part].reading
            for name, (tombstone, entries) in by_name.items():
                key = self._prefixes[name[0]] + name[1]
                if tombstone:
                    calls.append((*self._scripts[lua.FORGET], 1, key, tombstone))
                    forgets = True
                if entries:
                    # Speech that is not in the log yet began shortly before the device's own latest entry.
                    needed = max(0, min(needed_since, entry_time(entries[-1])) - MARGIN_MS)
                    expired = bound_after(max(0, min(needed, now) - self._retention_ms))
                    added[len(calls)] = name, entries
                    calls.append((*add, 1, key, bound_after(needed), future, reading, expired, *entries))
        if forgets:  # After a long pause, the history may no longer show that it has had the tombstone.
            await self.board.require_unmoved(writes)
        sizes = await self.board.vouch_for(calls, now)
        if forgets or len({name for name, _ in added.values()}) < len(added):
            return {}  # A later call may have changed what an earlier one began.
        return {
            name: History(sorted(entries)) for n, (name, entries) in added.items() if sizes[n] == len(entries)
        }

    async def write_turns(self, turns: Mapping[str, Sequence[Stored]], needed_since: int, now: int) -> None:
        """A device that keeps talking never lets its key expire, so its old turns are deleted here."""
        calls: list[Command] = []
        add, future = self._scripts[lua.ADD], bound_after(now + MARGIN_MS)
        for device, stored in turns.items():
            key = self._prefixes["turns"] + device
            needed = max(0, min(needed_since, stored[0].timestamp) - LONGEST_SPEECH_MS)
            expired = bound_after(max(0, min(needed, now) - 1000 * self._ttl))  # A timestamp may be wrong.
            calls.append((*add, 1, key, needed.to_bytes(8), future, b"", expired, *map(Stored.entry, stored)))
        await run_all(self._redis, calls)

    async def erase(self, devices: Sequence[str], until: int | None = None) -> int:
        """Their entries up to a time, or else their keys whole. Gives how many there were."""
        keys = [prefix + device for device in devices for prefix in self._prefixes.values()]
        if until is not None:
            calls = [("ZREMRANGEBYLEX", key, b"(" + TRIMMED, b"(" + bound_after(until)) for key in keys]
            return int(sum(await run_all(self._redis, calls)))
        replies = await run_all(
            self._redis, [call for key in keys for call in (("ZCARD", key), ("DEL", key))]
        )
        return int(sum(replies[::2]))

    async def read(
        self, kind: Kind, utterances: Iterable[Utterance], reach: int, now: int
    ) -> dict[str, History]:
        """Each device's history from its first utterance to its last, and `reach` entries either side."""
        spans: dict[str, tuple[int, int]] = {}
        for utterance in utterances:
            since, until = spans.get(utterance.device_id, (utterance.timestamp,) * 2)
            spans[utterance.device_id] = min(since, utterance.timestamp), max(until, utterance.timestamp)
        read, prefix = self._scripts[lua.READ], self._prefixes[kind]
        calls: list[Command] = [
            (*read, 1, prefix + device, bound_after(since), bound_after(until), reach)
            for device, (since, until) in spans.items()
        ]
        histories = {
            device: History.around(entries, *span, reach)
            for (device, span), entries in zip(
                spans.items(), await self.board.vouch_for(calls, now), strict=True
            )
        }
        if self._forgotten:  # A failover or a snapshot can bring back what was erased.
            for device, history in histories.items():
                history.forget_until(self._forgotten.until(device))
        return histories
