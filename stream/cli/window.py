"""The options that say which samples, labels and tallies a command reads."""

import functools
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from models.errors import UserError
from stream.cli.common import Number, read_settings, warn
from stream.clock import now_ms
from stream.core.durations import END_OF_TIME, HOUR

if TYPE_CHECKING:
    from stream.archive import Archive


class Window(NamedTuple):
    archive: Archive
    span: int | None  # In milliseconds.
    end: int | None  # None for files that are read to their end.

    def bounds(self) -> tuple[int, int]:
        """Files have to be read once more, to find where they end."""
        end = self.end or (self.archive.end() or now_ms() if self.span else END_OF_TIME)
        return max(0, end - self.span) if self.span else 0, end


def _time(context: click.Context, parameter: click.Parameter, value: str | None) -> int | None:
    try:
        moment = datetime.fromisoformat(value) if value else None
    except ValueError:
        raise click.BadParameter("use a time such as 2027-01-31T18:00, which is in UTC") from None
    return max(1, int(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())) if moment else None


def window_options(hours: int | None) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command gets a `Window`. If it refused any record, the exit status is 1."""
    default = hours or "all that there is"
    options = [
        click.argument(
            "folder", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False
        ),
        click.option("--samples", metavar="FILE", help="Read records of nlu.samples from here."),
        click.option("--labels", metavar="FILE", help="The same for nlu.labels."),
        click.option("--tallies", metavar="FILE", help="The same for nlu.tallies."),
        click.option(
            "--hours",
            type=Number(0.01, 24 * 366),
            metavar="N",
            help=f"How far back. [default: {default}]",
        ),
        click.option(
            "--until",
            callback=_time,
            metavar="TIME",
            help="As in 2027-01-31T18:00, in UTC. [default: now, or where the files end]",
        ),
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_window(folder: Path | None, until: int | None, **given: Any) -> None:
            from stream.archive import NAMES, Archive, files_in

            files = files_in(folder) if folder else {}
            named = {kind: path for kind, name in NAMES.items() if (path := given.pop(name))}
            for kind in files.keys() & named.keys():
                warn(f"{named[kind]} is read in place of {files[kind]}")
            files |= named
            if any(Path(path).is_fifo() or path == "-" for path in files.values()):
                raise UserError("--samples, --labels and --tallies need files, which may be read twice")
            archive = Archive(read_settings(), files or None, warn)
            span = given.pop("hours") or hours
            end = until or (None if files else now_ms())
            command(window=Window(archive, round(span * HOUR) if span else None, end), **given)
            if archive.refused:
                sys.exit(f"deixis: {archive.refused} records were left out")

        for option in reversed(options):
            with_window = option(with_window)
        return with_window

    return decorate
