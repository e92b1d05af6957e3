"""Commands that list dead letters and send them again."""

import json
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from models.errors import UserError
from stream.cli.common import plain, read_settings, warn
from stream.core.events import MENDABLE

if TYPE_CHECKING:
    from stream.operations.resending import DeadLetters, Letter

_SHOWN = 20  # For each cause.

cause_option = click.option(
    "--cause",
    "causes",
    multiple=True,
    type=click.Choice(MENDABLE),
    help="Only those of this cause; may be repeated.",
)


@click.group("dead-letters")
def dead_letters() -> None:
    """List the records that workers refused, and send them again."""


@dead_letters.command("list")
@cause_option
@click.option("--resent", is_flag=True, help="Include those that were already sent again.")
@click.option("--json", "as_json", is_flag=True, help="Print each as a line of JSON, with its key and value.")
def list_letters(causes: tuple[str, ...], resent: bool, as_json: bool) -> None:
    """Count the dead letters by cause, topic and message.

    Only --json prints what users said.
    """
    counts = Counter[tuple[str, str, str]]()

    async def read(topic: DeadLetters) -> None:
        async for letters in topic.read(causes, resent):
            if as_json:
                click.echo("".join(json.dumps(_described(letter)) + "\n" for letter in letters), nl=False)
            counts.update((each.cause, each.original.topic, each.message) for each, _ in letters)

    _run(read)
    if as_json:
        return
    for cause in sorted({cause for cause, _, _ in counts}):
        own = [
            (topic, message, count) for (each, topic, message), count in counts.most_common() if each == cause
        ]
        click.echo(f"{plain(cause)}: {sum(count for _, _, count in own)}")
        for topic, message, count in own[:_SHOWN]:
            click.echo(f"{count:>9}  {plain(topic)}  {plain(message)}")
        if len(own) > _SHOWN:
            click.echo(f"{sum(count for _, _, count in own[_SHOWN:]):>9}  with other messages")
    if not counts:
        click.echo("no dead letters" + ("" if resent else " are waiting"))


@dead_letters.command()
@cause_option
@click.option("--all", "every", is_flag=True, help="Those of every cause.")
@click.option("--again", is_flag=True, help="Include those that were already sent again.")
def resend(causes: tuple[str, ...], every: bool, again: bool) -> None:
    """Send dead letters back, unchanged, to the partitions that they came from.

    A letter that was sent before is left out. A record that is refused again becomes a new letter.
    """
    if bool(causes) == every:
        raise UserError("say which to send: either --cause CAUSE or --all")
    skipped = 0

    def skip(message: str) -> None:
        nonlocal skipped
        skipped += 1
        warn(f"not sent: {message}")

    click.echo(f"sent {_run(lambda topic: topic.resend(causes or MENDABLE, again, skip))} again")
    sys.exit(1 if skipped else 0)


def _run[Result](work: Callable[[DeadLetters], Awaitable[Result]]) -> Result:
    from stream.kafka import commands
    from stream.operations.resending import DeadLetters

    async def run() -> Result:
        topic = DeadLetters(read_settings())
        await topic.open()
        return await work(topic)

    return commands.run(run())


def _described(letter: Letter) -> dict[str, object]:
    """Bytes that are not UTF-8 become lone surrogates, from which they can be recovered."""
    (record, cause, message, is_whole, refused_at), is_resent = letter
    key, value = (
        None if part is None else part.decode(errors="surrogateescape") for part in (record.key, record.value)
    )
    return {
        "cause": cause,
        "message": message,
        "refused_at": datetime.fromtimestamp(refused_at / 1000, UTC).isoformat(timespec="milliseconds"),
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "resent": is_resent,
        **({"key": key, "value": value} if is_whole else {}),
    }
