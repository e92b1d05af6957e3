"""Commands that look after a deployment."""

import os
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from models.errors import UserError
from stream.cli.common import device_ids, plain, read_settings

_OUT_OF_REACH = [
    "what your consumers, mirrors and backups have copied, Redis's snapshots among them",
    "files from `deixis samples` and `dead-letters list --json`, and labelling tools",
    "models that were trained on those",
]


@click.command()
def doctor() -> None:
    """Check the settings, Kafka, the topics, Redis and the model, and say what to fix.

    The exit status is 1 if anything fails. Warnings leave it 0.
    """
    from stream.kafka.commands import run
    from stream.operations.doctor import examine

    async def show() -> bool:
        has_failed = False
        async for level, subject, message in examine(os.environ):
            click.echo(f"{level:4}  {subject:8}  {plain(message)}")
            has_failed |= level == "fail"
        return has_failed

    sys.exit(run(show()))


@click.command()
@click.argument("devices", metavar="DEVICE...", nargs=-1, required=True, callback=device_ids)
def forget(devices: tuple[str, ...]) -> None:
    """Clear what deixis holds of these devices, for good, and say what it cannot reach. Safe to repeat."""
    from stream.kafka.commands import run
    from stream.operations import forgetting

    try:
        done = run(forgetting.forget(read_settings(), devices))
    except KeyboardInterrupt:
        raise UserError("interrupted before it had finished: run this again") from None
    click.echo(f"Forgot all that was sent until {_moment(done.until):%Y-%m-%d %H:%M:%S} UTC:")
    click.echo(f"  deleted {done.entries} screens, prompts and turns from Redis")
    if not done.entries:
        click.echo("  (they expire after some hours: if the device was in use just now, check its id)")
    click.echo(
        f"  {done.workers} running workers, and all that start later, store and answer none of it again"
    )
    click.echo("  its samples, labels and dead letters are left out of every command that reads the topics")
    click.echo("Kafka cannot delete one device's records. They stay in these topics")
    by_day = defaultdict(list)
    for topic, time in done.deleted_by.items():
        by_day[f"until {_moment(time) + timedelta(days=1):%Y-%m-%d}" if time else "with no known end"].append(
            topic
        )
    for day, topics in sorted(by_day.items()):
        click.echo(f"  {day}: {', '.join(topics)}")
    click.echo("Also out of reach:" + "".join(f"\n  {what}" for what in _OUT_OF_REACH))


@click.command()
@click.argument("folder", type=Path)
def schemas(folder: Path) -> None:
    """Write each event's JSON Schema into FOLDER, and an AsyncAPI document with your topics and routes."""
    from stream.operations.schemas import files

    made = files(read_settings())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in made.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    click.echo(f"wrote {len(made)} files to {folder}", err=True)


def _moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
