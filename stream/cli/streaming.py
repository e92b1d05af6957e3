"""Commands that deal in the worker's events and topics."""

import sys

import click

from models.errors import UserError
from stream.cli.common import load_model, model_option, print_lines, read_settings, warn
from stream.clock import now_ms
from stream.offline import replay as replaying
from stream.offline.scratch import needing_room


@click.command()
@model_option
@click.option("--utterances", metavar="FILE", required=True, help="Events as on asr.utterances.")
@click.option("--screens", metavar="FILE", help="Events as on screen.states.")
@click.option("--prompts", metavar="FILE", help="Events as on dialogue.prompts.")
def replay(model: str | None, utterances: str, screens: str | None, prompts: str | None) -> None:
    """Join and answer events from files, as the worker would, with no broker.

    A line that the worker would dead-letter is reported on standard error, and the exit status is 1.
    """
    if [utterances, screens, prompts].count("-") > 1:
        raise UserError("only one of --utterances, --screens and --prompts can be standard input")
    settings = read_settings(model=model)
    served = load_model(settings)
    refused = 0

    def refuse(message: str) -> None:
        nonlocal refused
        refused += 1
        warn(message)

    now = now_ms()
    with needing_room():
        shown = replaying.read_histories("screens", screens, now, refuse)
        said = replaying.read_histories("prompts", prompts, now, refuse)
        heard = replaying.read_utterances(utterances, now, refuse)
        for events in replaying.replay(heard, shown, said, served, settings):
            print_lines(events)
    sys.exit(1 if refused else 0)


@click.group()
def topics() -> None:
    """Manage the Kafka topics."""


@topics.command()
@click.option("--partitions", type=click.IntRange(1, 10_000), metavar="N", help="[default: 4]")
@click.option("--replicas", type=click.IntRange(1, 100), metavar="N", help="[default: one a broker, up to 3]")
@click.option("--retention-days", metavar="N", help="For traffic. [default: 7]")
@click.option("--sample-retention-days", metavar="N", help="For samples, labels and tallies. [default: 30]")
def create(**given: object) -> None:
    """Create every topic that is missing, and leave the rest as they are.

    Each option overrides the setting of its name, such as DEIXIS_PARTITIONS.
    """
    from stream.kafka.admin import create_topics
    from stream.kafka.commands import run
    from stream.kafka.topics import Topics

    settings = read_settings(**given)
    wanted = Topics(settings, settings.load_routes())
    created = run(create_topics(settings, wanted))
    for name in wanted.every:
        click.echo(f"{'created' if name in created else 'exists '} {name}")
