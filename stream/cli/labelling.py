"""Commands for the labelling loop."""

from collections import Counter
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from models.errors import UserError
from models.files import replacing
from models.schema import OUT_OF_SCOPE
from stream.cli.common import load_bundle, model_option, read_settings, serving_option, serving_settings, warn
from stream.cli.window import Window, window_options
from stream.clock import now_ms
from stream.quality.records import Label, Sample

out_option = click.option("--out", type=Path, default="-", metavar="FILE", help="[default: standard output]")


@click.group()
def samples() -> None:
    """Hand out samples for labelling, and collect them as training examples.

    Each reads the topics, or else FOLDER or the named files.
    """


@samples.command()
@window_options(hours=24)
@click.option(
    "--format",
    "form",
    type=click.Choice(["label-studio", "csv"]),
    help="[default: csv for a .csv file, else label-studio]",
)
@click.option("--limit", type=click.IntRange(1), default=1000, show_default=True, metavar="N")
@out_option
def export(window: Window, form: str | None, limit: int, out: Path) -> None:
    """Write samples that have no label yet, in a random order."""
    from stream.labelling import label_studio, selection, sheet

    kind = {".csv": "csv", ".json": "label-studio", "": "label-studio"}.get(_suffix(out))
    if not (form := form or kind):
        raise UserError(f"{out} is neither .csv nor .json: rename it, or give --format")
    _keep(out, "it may hold labels")
    window.archive.require(Sample)
    chosen = selection.unlabelled(window.archive, *window.bounds(), limit)
    if not chosen:
        raise UserError("there are no unlabelled samples from that time: try more --hours")
    with replacing(out) as file:
        if form == "csv":
            file.write(sheet.write(chosen))
        else:
            file.write(msgspec.json.encode(list(map(label_studio.task, chosen))) + b"\n")
    click.echo(f"exported {len(chosen)} samples", err=True)


@samples.command()
@model_option
def config(model: str | None) -> None:
    """Print a Label Studio labelling config with the model's intents and slots."""
    from stream.labelling import label_studio

    click.echo(label_studio.config(load_bundle(read_settings(model=model)).spec), nl=False)


@samples.command()
@window_options(hours=None)
@out_option
def examples(window: Window, out: Path) -> None:
    """Write labelled samples as examples for `train` and `evaluate`."""
    from stream.labelling import selection

    _keep(out, "Kafka may no longer have what is in it")
    window.archive.require(Sample, Label)
    count = 0
    with replacing(out) as file:

        def write(example: object) -> None:
            nonlocal count
            count += 1
            file.write(msgspec.json.encode(example) + b"\n")

        selection.each_example(window.archive, *window.bounds(), write)
    click.echo(f"wrote {count} examples", err=True)


@samples.command()
@click.argument("folder", type=Path)
def save(folder: Path) -> None:
    """Copy the three monitoring topics into FOLDER, which the other commands can read."""
    from stream import archive

    source = archive.Archive(read_settings(), None, warn)
    archive.copy(source, folder)
    if source.refused:
        raise UserError(f"{source.refused} records were left out")
    click.echo(f"saved them: `deixis report {folder}` reads this folder", err=True)


@click.group()
def labels() -> None:
    """Bring labels in."""


@labels.command("import")
@serving_option
@click.option("--out", type=Path, metavar="FILE", help="Write them here as JSON Lines, and not to Kafka.")
@click.argument("file")
def import_labels(model: str | None, out: Path | None, file: str) -> None:
    """Send the labels in FILE to nlu.labels: Label Studio's JSON export, a filled-in CSV, or JSON Lines.

    If any is wrong, none is sent. It is safe to repeat.
    """
    from stream.labelling.importing import read_labels, send_labels

    found, settings = read_labels(file), serving_settings(model, is_live=not out)
    spec = load_bundle(settings).spec
    names = Counter(label.intent for label in found if label.intent not in (*spec.intents, OUT_OF_SCOPE))
    names.update(slot.label for label in found for slot in label.spans or () if slot.label not in spec.slots)
    if new := [name for name, _ in names.most_common()]:
        warn(
            f"the model lacks {len(new)} of these names, so they count as its mistakes: {', '.join(new[:5])}"
        )
    if out:
        _keep(out, "it may hold labels")
        if _suffix(out) in (".json", ".csv"):
            raise UserError(f"{out} would hold JSON Lines: name it .jsonl")
        now = now_ms()  # In place of a record's time, so that a correction wins.
        with replacing(out) as written:
            dated = [replace(label, labelled_at=label.time(now)) for label in found]
            written.write(msgspec.json.Encoder().encode_lines(dated))
    else:
        send_labels(settings, found)
    click.echo(f"imported {len(found)} labels", err=True)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _keep(path: Path, why: str) -> None:
    if str(path) != "-" and path.is_file() and path.stat().st_size:
        raise UserError(f"{path} exists, and {why}: name another file")
