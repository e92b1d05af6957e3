"""What goes into a model and what comes out."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Protocol

from msgspec import Meta, Struct

MAX_TEXT = 2000
MAX_ITEMS = 500
MAX_ACTS = 100
TURNS = 10  # How many of a dialogue's last turns count, the one in hand among them.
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


class Act(Struct, frozen=True, gc=False, omit_defaults=True):
    """One thing that a prompt does, such as to request the party's size."""

    type: Id
    slot: Annotated[str, Meta(max_length=256)] | None = None


Acts = Annotated[tuple[Act, ...], Meta(max_length=MAX_ACTS)]


class Prompt(Struct, frozen=True, gc=False, omit_defaults=True, cache_hash=True):
    """What the assistant said."""

    text: Text
    acts: Acts | None = None


class Turn(Struct, frozen=True, gc=False, omit_defaults=True):
    """An earlier utterance, and the prompt that it answered."""

    text: Text
    prompt: Prompt | None = None


class Alternative(Struct, frozen=True, gc=False, omit_defaults=True):
    """Other words that the recogniser may have heard."""

    text: Text
    confidence: float | None = None


Speech = dict[str, float | None]  # Named numbers from the audio, such as a rise in pitch.


class Request(Protocol):
    """Words, and the context that they were said in."""

    @property
    def text(self) -> str: ...

    @property
    def screen(self) -> Sequence[Item] | None:
        """The items in display order; empty or None without a screen."""

    @property
    def prompt(self) -> Prompt | None: ...

    @property
    def earlier(self) -> Sequence[Turn] | None:
        """The dialogue's turns before this one, oldest first."""

    @property
    def confidence(self) -> float | None:
        """The recogniser's, in `text`."""

    @property
    def alternatives(self) -> Sequence[Alternative] | None: ...

    @property
    def speech(self) -> Speech | None: ...


class Slot(Struct, frozen=True, gc=False):
    """A labelled span. `start` and `end` count code points of the text as it was sent."""

    label: str
    value: str
    start: int
    end: int
    confidence: float


Span = tuple[str, int, int]  # A label, a start and an end.


class _Spanning(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


def spans(slots: Iterable[_Spanning]) -> list[Span]:
    """What makes slots the same: not their confidence."""
    return [(slot.label, slot.start, slot.end) for slot in slots]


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
