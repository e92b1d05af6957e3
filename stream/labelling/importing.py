"""A file of labels, whole, to `nlu.labels`."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing

import msgspec

from models.errors import UserError
from models.files import read_lines
from models.readers.common import Notes
from stream.core.events import BadRecord
from stream.labelling import label_studio, sheet
from stream.quality import records
from stream.quality.records import Label
from stream.settings import Settings

_SHEETS = ".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"  # The reader refuses the last three by name.


def read_labels(path: str) -> list[Label]:
    """The file's name says which kind it is."""
    name, notes = path.lower().removesuffix(".gz"), Notes()
    if name.endswith(_SHEETS):
        labels = list(sheet.read(path, notes))
    elif name.endswith(".json"):
        labels = list(label_studio.read(path, notes))
    else:
        labels = list(_json_lines(path))
    notes.warn()
    if not labels:
        raise UserError(f"{path} has no labels")
    return labels


def send_labels(settings: Settings, labels: Sequence[Label]) -> None:
    from stream.kafka.commands import run
    from stream.kafka.sender import Sender
    from stream.kafka.topics import Topics

    async def send() -> None:
        async with aclosing(Sender(settings)) as sender:
            events = [(label.device_id, msgspec.json.encode(label)) for label in labels]
            await sender.send(Topics(settings, {}).labels, events)

    run(send())


def _json_lines(path: str) -> Iterator[Label]:
    for number, line in read_lines(path):
        try:
            yield records.decode(Label, line)
        except BadRecord as error:
            hint = "name a CSV file .csv, and Label Studio's export .json"
            raise UserError(f"{path}, line {number}: {error} (for other than JSON Lines, {hint})") from None
