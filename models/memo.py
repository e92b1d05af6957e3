"""A cache for functions of short strings, most of which recur."""

import weakref
from collections.abc import Callable
from types import MethodType


class Memo[Value](dict[str, Value]):
    """`memo[key]` is `compute(key)`. It keeps no key longer than `longest`, and empties when full."""

    def __init__(self, compute: Callable[[str], Value], entries: int, longest: int) -> None:
        self._compute, self._entries, self._longest = compute, entries, longest

    def __missing__(self, key: str) -> Value:
        value = self._compute(key)
        if len(self) >= self._entries:
            self.clear()
        if len(key) <= self._longest:
            self[key] = value
        return value


def weakly[Key, Value](method: Callable[[Key], Value]) -> Callable[[Key], Value]:
    """For an object's cache of its own method. With no cycle, a model is freed as soon as it is replaced."""
    assert isinstance(method, MethodType)
    return MethodType(method.__func__, weakref.proxy(method.__self__))
