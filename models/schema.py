"""What goes into a model and what comes out."""

from collections.abc import Sequence
from typing import Annotated, Protocol

from msgspec import Meta, Struct

MAX_TEXT = 2000
MAX_ITEMS = 500
OUT_OF_SCOPE = "OutOfScope"

Id = Annotated[str, Meta(min_length=1, max_length=256)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]


class Item(Struct, frozen=True, gc=False, omit_defaults=True):
    """One thing on a screen."""

    id: Id
    type: Id  # Such as Onscreen_Movie.
    name: Text
    aliases: tuple[Text, ...] | None = None
    focused: bool | None = None


Items = Annotated[tuple[Item, ...], Meta(max_length=MAX_ITEMS)]


class Request(Protocol):
    """Words, and the context that they were said in."""

    @property
    def text(self) -> str: ...

    @property
    def screen(self) -> Sequence[Item] | None:
        """The items in display order; empty or None without a screen."""


class Slot(Struct, frozen=True, gc=False):
    """A labelled span. `start` and `end` count code points of the text as it was sent."""

    label: str
    value: str
    start: int
    end: int
    confidence: float


class Referent(Struct, frozen=True, gc=False):
    """The item that was meant. `position` counts from 1."""

    id: str
    position: int
    type: str
    name: str


class Prediction(Struct, frozen=True, gc=False):
    intent: str
    confidence: float
    slots: Sequence[Slot]
    referent: Referent | None
