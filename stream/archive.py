"""Samples, labels and tallies for the commands: from their topics, or from files of JSON Lines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from models.errors import UserError
from models.files import in_chunks, read_lines, replacing
from stream.core.durations import HOUR
from stream.core.events import UNREADABLE, BadRecord
from stream.quality import records
from stream.quality.records import Kind, Label, Raw, Sample, Tallied, Time
from stream.settings import Settings

NAMES: Mapping[Kind, str] = {Label: "labels", Sample: "samples", Tallied: "tallies"}
_MOST_NAMED = 20

Take = Callable[[Kind, Sequence[Raw]], Sequence[tuple[int, BadRecord]]]  # Gives those that it cannot read.


class _Timed(Struct):
    predicted_at: Time = 0
    time: Time = 0


class Archive:
    def __init__(
        self, settings: Settings, files: Mapping[Kind, str] | None, warn: Callable[[str], None]
    ) -> None:
        """With no `files` it reads the topics. `warn` is told of the first few records that are refused."""
        self._settings, self.files, self._warn = settings, files, warn
        self.refused = 0

    def read(self, kinds: Sequence[Kind], since: int, take: Take) -> None:
        """A kind at a time, in this order. Some records may be from before `since`."""

        def note(where: str, refused: Sequence[tuple[int, BadRecord]]) -> None:
            for place, error in refused:
                self.refuse(f"{where} {place}: {error}")

        if self.files is None:
            from stream.kafka.monitoring import read_topics

            def take_reading(kind: Kind, where: str, raws: Sequence[Raw]) -> None:
                note(where, take(kind, raws))

            read_topics(self._settings, kinds, since - HOUR, take_reading)
            return
        for kind in kinds:
            if path := self.files.get(kind):
                for lines in in_chunks(read_lines(path)):
                    note(f"{path}, line", take(kind, [Raw(line, 0, number) for number, line in lines]))

    def require(self, *kinds: Kind) -> None:
        if self.files is not None and (name := next((NAMES[k] for k in kinds if k not in self.files), None)):
            raise UserError(f"this needs {name} too: give --{name} FILE")

    def protect(self, out: Path) -> None:
        if out.exists() and any(
            Path(path).exists() and out.samefile(path) for path in (self.files or {}).values()
        ):
            raise UserError(f"{out} is one of the files being read: name another")

    def each[Monitored: (Sample, Label, Tallied)](
        self, kind: type[Monitored], since: int, take: Callable[[Monitored, Raw], object]
    ) -> None:
        def decoded(_: Kind, raws: Sequence[Raw]) -> list[tuple[int, BadRecord]]:
            refused: list[tuple[int, BadRecord]] = []
            for record, raw in records.decode_all(kind, raws, refused):
                take(record, raw)
            return refused

        self.read([kind], since, decoded)

    def end(self) -> int:
        """When the last sample or tally in the files was made."""
        latest, decode = 0, msgspec.json.Decoder(_Timed).decode
        for path in (path for kind, path in (self.files or {}).items() if kind is not Label):
            for _, line in read_lines(path):
                with suppress(*UNREADABLE):  # `read` names it.
                    latest = max(latest, *msgspec.structs.astuple(decode(line)))
        return latest

    def refuse(self, message: str) -> None:
        self.refused += 1
        if self.refused <= _MOST_NAMED:
            self._warn(message if self.refused < _MOST_NAMED else f"{message} (no more will be named)")


def files_in(folder: Path) -> dict[Kind, str]:
    found = {
        kind: str(path)
        for suffix in (".gz", "")
        for kind, name in NAMES.items()
        if (path := folder / f"{name}.jsonl{suffix}").exists()
    }
    if not found:
        raise UserError(f"{folder} has no samples.jsonl, labels.jsonl or tallies.jsonl")
    return found


def copy(source: Archive, folder: Path) -> None:
    """A label takes its record's time with it, which says whether it corrects another."""
    with writing(folder) as write:
        source.each(Label, 0, lambda label, raw: write(replace(label, labelled_at=label.time(raw.time))))
        source.each(Sample, 0, lambda sample, _: write(sample))
        source.each(Tallied, 0, lambda tallied, _: write(tallied))


@contextmanager
def writing(folder: Path) -> Iterator[Callable[[Sample | Label | Tallied], object]]:
    """Gives what adds a record to its file. It replaces none, since labels are dear."""
    paths = {kind: folder / f"{name}.jsonl" for kind, name in NAMES.items()}
    if taken := next((path for path in paths.values() if path.exists()), None):
        raise UserError(f"{taken} exists: name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            files = {kind: stack.enter_context(replacing(path)) for kind, path in paths.items()}
            yield lambda record: files[type(record)].write(msgspec.json.encode(record) + b"\n")
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
