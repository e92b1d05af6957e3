"""What a model's traffic is expected to be like: `reference.json`, in its bundle.

It has no checksum in the manifest, because an operator may replace it. It holds counts and no text.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct

from models import tally
from models.errors import UserError
from models.files import in_chunks, replacing
from models.schema import Request
from models.tally import Segment, Tally

FORMAT = 1
FILE = "reference.json"
HOURS = 24


class _Version(Struct):
    format: int


class Reference(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    model: str  # Its counts are of this model's answers.
    source: Literal["examples", "traffic"]
    # By the hour of the day, in UTC. Examples have no time, so they are all under 0.
    hours: dict[Annotated[int, Meta(ge=0, lt=HOURS)], dict[Segment, Tally]]

    @classmethod
    def of_examples(cls, model: tally.Answerer, examples: Iterable[Request]) -> Self:
        tallies: dict[Segment, Tally] = {}
        for chunk in in_chunks(examples):
            tally.add_each(tallies, tally.count_examples(model, chunk))
        return cls(model=model.name, source="examples", hours={0: tallies})

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            raw = path.read_text(encoding="utf-8-sig")
            if (version := msgspec.json.decode(raw, type=_Version).format) != FORMAT:
                raise UserError(f"the drift reference {path} has format {version}: upgrade deixis")
            return msgspec.json.decode(raw, type=cls)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise UserError(
                f"cannot use the drift reference {path} ({why}): `deixis reference` makes one"
            ) from None

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(msgspec.json.encode(msgspec.to_builtins(self, str_keys=True), order="sorted") + b"\n")

    @property
    def size(self) -> int:
        return round(sum(each["intent"].of for each in self.all_day().values() if "intent" in each))

    def all_day(self) -> dict[Segment, Tally]:
        total: dict[Segment, Tally] = {}
        for tallies in self.hours.values():
            tally.add_each(total, tallies)
        return total
