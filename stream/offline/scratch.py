"""What `predict` and `replay` must look up, in a temporary file, so that a long input takes no more memory.

SQLite makes the file in TMPDIR only once its cache is full. Only its owner can read it, and it has no name.
"""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

from models.errors import UserError
from models.schema import Turn
from stream.core.history import History, bound_after

_CACHE_KB = 24_000
_RECENT_DIALOGUES = 10_000
_BEFORE = "SELECT entry FROM entries WHERE device = ? AND head < ? ORDER BY head DESC LIMIT ?"
_AFTER = "SELECT entry FROM entries WHERE device = ? AND head >= ? ORDER BY head LIMIT ?"


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot use a temporary file ({error}): set TMPDIR to a folder with room") from None


def _database(owner: object, table: str) -> sqlite3.Connection:
    database = sqlite3.connect("")
    weakref.finalize(owner, database.close)
    database.executescript(
        f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KB}; CREATE TABLE {table}"
    )
    return database


class Histories:
    """Every device's entries of one kind."""

    def __init__(self, entries: Iterable[tuple[str, bytes]] = ()) -> None:
        self._database = _database(self, "entries (device, head, entry)")
        self._insert = "INSERT INTO entries VALUES (?1, substr(?2, 1, 16), ?2)"
        self.began_empty = self._database.executemany(self._insert, entries).rowcount < 1
        self._database.execute("CREATE INDEX in_order ON entries (device, head)")
        self._execute = self._database.cursor().execute

    def add(self, device: str, entry: bytes) -> None:
        self._execute(self._insert, (device, entry))

    def latest(self, device: str, time: int) -> History:
        """Only the last entry at or before this time, and so it settles no other."""
        found = self._execute(_BEFORE, (device, bound_after(time), 1)).fetchone()
        return History([*found] if found else [], time, time + 1)

    def around(self, device: str, time: int, reach: int) -> History:
        before, after = (
            [entry for (entry,) in self._execute(query, (device, bound_after(time), reach))]
            for query in (_BEFORE, _AFTER)
        )
        return History.around(before[::-1] + after, time, time, reach)


class DialogueTurns(dict[str | int, tuple[Turn, ...]]):
    """Each dialogue's last turns. Those of the recent ones are in memory, and an unknown one has none."""

    _decode = msgspec.msgpack.Decoder(tuple[Turn, ...]).decode

    def __init__(self) -> None:
        self._database = _database(self, "dialogues (id PRIMARY KEY, turns)")

    def __missing__(self, dialogue: str | int) -> tuple[Turn, ...]:
        found = self._database.execute(
            "SELECT turns FROM dialogues WHERE id = ?", [repr(dialogue)]
        ).fetchone()
        return self._decode(found[0]) if found else ()

    def __setitem__(self, dialogue: str | int, turns: tuple[Turn, ...]) -> None:
        if len(self) >= _RECENT_DIALOGUES and dialogue not in self:
            rows = zip(map(repr, self), map(msgspec.msgpack.encode, self.values()), strict=True)
            self._database.executemany("REPLACE INTO dialogues VALUES (?, ?)", rows)
            self.clear()
        super().__setitem__(dialogue, turns)
