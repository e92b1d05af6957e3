"""A worker's copies of recently used histories, in bounded memory."""

from typing import Any, Protocol


class _Stretch(Protocol):
    def size(self) -> int:
        """In bytes of memory."""

    def add(self, new: Any) -> int:
        """Gives the size of what was added."""

    def keep_last(self, count: int) -> None: ...


class Copies[History: _Stretch]:
    """Kept in two generations.

    When the young one has taken in half of the budget it becomes the old one, and whatever was not used
    since is dropped.
    """

    def __init__(self, budget_bytes: int, entries: int) -> None:
        """A history that grows keeps its last few `entries`."""
        self._generation_bytes, self._entries = budget_bytes // 2, entries
        self._young: dict[str, History] = {}
        self._old: dict[str, History] = {}
        self._taken = 0

    def get(self, device: str) -> History | None:
        history = self._young.get(device)
        if history is None and (history := self._old.get(device)):
            self.put(device, history)
        return history

    def put(self, device: str, history: History) -> None:
        self._old.pop(device, None)
        self._young[device] = history
        self._take(history.size())

    def add(self, device: str, new: object) -> None:
        if history := self.get(device):
            self._take(history.add(new))
            history.keep_last(self._entries)

    def drop(self, device: str) -> None:
        self._young.pop(device, None)
        self._old.pop(device, None)

    def clear(self) -> None:
        self._young, self._old, self._taken = {}, {}, 0

    def _take(self, size: int) -> None:
        self._taken += size
        if self._taken > self._generation_bytes:
            self._young, self._old, self._taken = {}, self._young, 0
