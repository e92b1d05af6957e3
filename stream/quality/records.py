"""What is on `nlu.samples`, `nlu.labels` and `nlu.tallies`. A record without a `format` has format 1."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from models.examples import LabelledSpan
from models.schema import Alternative, Id, Items, Prediction, Prompt, Slot, Speech, Text, Turn
from models.tally import Segment, Tally
from stream.core.durations import END_OF_TIME
from stream.core.events import BadRecord, decode_event, rescaled
from stream.core.join import Context

FORMAT = 1
MOST_SLOTS = 2000

Time = Annotated[int, Meta(ge=0, lt=END_OF_TIME)]  # In epoch milliseconds.
_LARGEST = 16 << 20  # A sample holds a screen, a prompt and earlier turns, each of which has its own limit.


def _check_spans(slots: Iterable[Slot | LabelledSpan]) -> None:
    if not all(0 <= slot.start < slot.end <= 1 << 31 for slot in slots):
        raise ValueError("Expected 0 <= start < end in each of `slots`")


class Sample(Struct, frozen=True, gc=False, kw_only=True):
    """An utterance chosen for labelling. It is also an example, which `deixis predict` answers the same."""

    format: int = FORMAT
    utterance_id: Id
    device_id: Id
    timestamp: Time
    text: Text
    screen: Items = ()
    prompt: Prompt | None = None
    earlier: Sequence[Turn] = ()
    confidence: float | None = None  # The recogniser's.
    alternatives: Sequence[Alternative] | None = None
    speech: Speech | None = None
    context: Context
    segment: Segment
    model: Id
    predicted_at: Time
    prediction: Prediction
    inclusion_probability: Annotated[float, Meta(ge=1e-12, le=1)]
    design: str = ""  # Names the model, rates and reference that gave it that chance.
    without_context: Prediction | None = None  # For those that were run again with none.

    def __post_init__(self) -> None:
        _check_spans(self.prediction.slots)


class Label(Struct, frozen=True, gc=False, kw_only=True):
    format: int = FORMAT
    utterance_id: Id
    device_id: Id
    intent: Id
    slots: Annotated[tuple[LabelledSpan, ...], Meta(max_length=MOST_SLOTS)] | UnsetType | None = UNSET
    referent: Id | UnsetType | None = UNSET  # An item's id; None for no item; unset where unknown.
    labelled_at: Time | UnsetType | None = UNSET  # The latest counts. Without it, the record's time does.

    def __post_init__(self) -> None:
        _check_spans(self.spans or ())
        if self.labelled_at and self.labelled_at < 10**10:
            raise ValueError("Expected epoch milliseconds in `labelled_at`")

    def time(self, record_time: int) -> int:
        """It was not made after it was sent, whatever the labeller's clock says. From a file, that is 0."""
        return min(filter(None, (self.labelled_at or 0, rescaled(record_time))), default=0)

    @property
    def spans(self) -> tuple[LabelledSpan, ...] | None:
        """None where only the intent is labelled."""
        return None if self.slots is UNSET else self.slots


class Tallied(Struct, frozen=True, kw_only=True):
    """All that one worker answered with one model since its last such record."""

    format: int = FORMAT
    model: Id
    design: str = ""  # As in its samples.
    time: Time
    segments: dict[Segment, Tally]


class Raw(NamedTuple):
    value: bytes | None
    time: int  # The record's, or 0 from a file.
    place: int  # Its offset or line.


Kind = type[Sample] | type[Label] | type[Tallied]
_decoders = {kind: msgspec.json.Decoder(kind) for kind in (Sample, Label, Tallied)}


def decode[Monitored: (Sample, Label, Tallied)](kind: type[Monitored], value: bytes | None) -> Monitored:
    """Raises BadRecord, which names the field and never its value."""
    record = decode_event(_decoders[kind], value, _LARGEST)
    assert isinstance(record, kind)
    if record.format != FORMAT:
        raise BadRecord("invalid", f"the record has format {record.format}, not {FORMAT}: upgrade deixis")
    return record


def decode_all[Monitored: (Sample, Label, Tallied)](
    kind: type[Monitored], raws: Iterable[Raw], refused: list[tuple[int, BadRecord]]
) -> Iterator[tuple[Monitored, Raw]]:
    """Adds to `refused` the place of each that cannot be read, and why."""
    for raw in raws:
        try:
            yield decode(kind, raw.value), raw
        except BadRecord as error:
            refused.append((raw.place, error))
