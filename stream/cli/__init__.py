"""The `deixis` command. Training and Kafka are imported only by the commands that use them."""

import logging
import os
import sys

import click

from models.errors import UserError
from stream.cli import (
    answering,
    bench,
    dead_letters,
    labelling,
    monitoring,
    operating,
    rollout,
    streaming,
    training,
)
from stream.cli.common import warn
from stream.settings import misspelt


@click.group(
    commands=[
        answering.try_request,
        answering.predict,
        answering.evaluate,
        training.train,
        training.compare,
        bench.bench,
        streaming.replay,
        streaming.topics,
        operating.doctor,
        rollout.rollout,
        operating.forget,
        operating.schemas,
        dead_letters.dead_letters,
        monitoring.report,
        monitoring.reference,
        monitoring.simulate,
        labelling.samples,
        labelling.labels,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="deixis")
@click.pass_context
def deixis(context: click.Context) -> None:
    """Intents and slots for a voice assistant, given what its screen showed and what it had said.

    The worker is `faust -A stream.app worker`. Files are JSON Lines, plain or .gz; - is standard input.
    Labelled examples may also be CSV, Rasa's YAML or JSON, a BIO folder, or Sim or Schema-Guided dialogues.
    """
    for mistake in misspelt(os.environ) if context.invoked_subcommand != "doctor" else ():
        warn(mistake)


def main() -> None:
    handler = logging.StreamHandler()
    logging.getLogger("deixis").addHandler(handler)
    logging.getLogger("deixis").setLevel(logging.INFO)
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())  # Its errors reach us as exceptions.
    try:
        deixis()
    except UserError as error:
        sys.exit(f"deixis: {error}")
