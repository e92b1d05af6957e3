"""A cache for functions of short strings, most of which recur."""

from collections.abc import Callable
from typing import TypeVar

_Value = TypeVar("_Value")


class Memo(dict[str, _Value]):
    """`memo[key]` is `compute(key)`. It keeps no key longer than `longest`, and empties when full."""

    def __init__(self, compute: Callable[[str], _Value], entries: int, longest: int) -> None:
        self._compute, self._entries, self._longest = compute, entries, longest

    def __missing__(self, key: str) -> _Value:
        value = self._compute(key)
        if len(self) >= self._entries:
            self.clear()
        if len(key) <= self._longest:
            self[key] = value
        return value
