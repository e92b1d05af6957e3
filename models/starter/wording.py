"""Turns the patterns in the starter's TOML files into sentences with slots."""

import random
import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from models.examples import LabelledSpan

Piece = str | tuple[str, str]  # Plain words, or a slot's label and words.

_CHOICE = re.compile(r"\(([^()]*)\)")
_SLOT = re.compile(r"<([\w.]+)=([^>]*)>")


@cache
def load(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


@cache
def options(pattern: str) -> list[str]:
    """A list's entries. A bar within brackets does not end one."""
    entries = [""]
    for part in pattern.split("|"):
        is_open = entries[-1].count("(") > entries[-1].count(")")
        entries += [f"{entries.pop()}|{part}" if is_open else part]
    return [" ".join(entry.split()) for entry in entries[1:]]


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, pattern: str) -> str:
        """One entry of a list, with its choices made."""
        words = self.choice(options(pattern))
        while "(" in words:
            words = _CHOICE.sub(lambda choice: self.choice(choice[1].split("|")), words)
        return " ".join(words.split())


def pieces(marked_up: str) -> list[Piece]:
    first, *rest = _SLOT.split(marked_up)
    found: list[Piece] = [first]
    for at in range(0, len(rest), 3):
        found += (rest[at], rest[at + 1]), rest[at + 2]
    return found


def sentence(said: Iterable[Piece]) -> tuple[str, tuple[LabelledSpan, ...]]:
    text, slots = "", []
    for piece in said:
        if words := (piece if isinstance(piece, str) else piece[1]).strip():
            text = f"{text} {words}" if text else words
            if not isinstance(piece, str):
                slots.append(LabelledSpan(piece[0], len(text) - len(words), len(text)))
    return text, tuple(slots)
