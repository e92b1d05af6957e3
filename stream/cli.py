"""The `deixis` command. Training and Kafka are imported only by the commands that use them."""

import itertools
import logging
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import click
import msgspec

from models import evaluation, examples
from models.bundle import VARIANTS, check_destination
from models.errors import UserError
from models.jsonl import in_chunks
from models.model import Model
from models.readers import read_examples
from stream import replay as replaying
from stream.core.routing import Router
from stream.settings import Settings

_model_option = click.option(
    "--model", metavar="DIR", help="A model bundle. [default: DEIXIS_MODEL, or the starter model]"
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="deixis")
def deixis() -> None:
    """Intents and slots for a voice assistant, given what its screen showed.

    The worker is `faust -A stream.app worker`. Files are JSON Lines, plain or .gz; - is standard input.
    """


class _Train(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Lets `--train a b` mean `--train a --train b`."""
        spread: list[str] = []
        for argument in args:
            if spread[-2:-1] == ["--train"] and not argument.startswith("-"):
                spread.append("--train")
            spread.append(argument)
        return super().parse_args(context, spread)


@deixis.command(cls=_Train)
@click.option("--train", "files", metavar="FILE...", multiple=True, required=True, help="Labelled examples.")
@click.option(
    "--dev", metavar="FILE", help="Examples to stop early on. [default: a tenth of the training data]"
)
@click.option("--vectors", type=Path, metavar="FILE", help="Word vectors: word2vec, GloVe or fastText.")
@click.option("--variant", type=click.Choice(VARIANTS), help="[default: cnn if there are screens]")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, metavar="N")
@click.option(
    "--epochs", type=click.IntRange(1), default=40, show_default=True, help="Stop here at the latest."
)
@click.option("--out", type=Path, metavar="DIR", required=True, help="Where to write the bundle.")
def train(
    files: tuple[str, ...],
    dev: str | None,
    vectors: Path | None,
    variant: str | None,
    seed: int,
    epochs: int,
    out: Path,
) -> None:
    """Train a model and write its bundle."""
    device = _settings().device
    training, held_out = read_examples(*files, to_learn=True), read_examples(dev) if dev else None
    check_destination(out)
    try:
        from models.training import trainer
        from models.training.vectors import load_vectors
    except ModuleNotFoundError as error:
        raise UserError(
            f"training needs {error.name}: install the extra, as in `pip install '.[train]'`"
        ) from None
    recipe = trainer.Recipe(variant=variant, seed=seed, epochs=epochs)
    pretrained = load_vectors(vectors) if vectors else {}
    bundle = trainer.train(out.resolve().name, training, held_out, pretrained, recipe, device)
    bundle.save(out)
    click.echo(f"wrote {bundle.name} to {out}", err=True)


@deixis.command()
@_model_option
@click.argument("file")
def predict(model: str | None, file: str) -> None:
    """Print one result for each example in FILE, in order."""
    served = _load(model, _settings())
    for chunk in in_chunks(examples.read(file, examples.Query)):
        _print_lines(served.predict(chunk))


@deixis.command()
@_model_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with figures from 0 to 1.")
@click.argument("file")
def evaluate(model: str | None, as_json: bool, file: str) -> None:
    """Score a model on the labelled examples in FILE."""
    labelled, served = read_examples(file), _load(model, _settings())
    predictions = itertools.chain.from_iterable(map(served.predict, in_chunks(labelled)))
    report = evaluation.evaluate(labelled, list(predictions))
    click.echo(msgspec.json.format(msgspec.json.encode(report)) if as_json else evaluation.as_table(report))


@deixis.command()
@_model_option
@click.option("--utterances", metavar="FILE", required=True, help="Events as on asr.utterances.")
@click.option("--screens", metavar="FILE", help="Events as on screen.states.")
def replay(model: str | None, utterances: str, screens: str | None) -> None:
    """Join and answer events from files, as the worker would, with no broker.

    A line that the worker would dead-letter is reported on standard error, and the exit status is 1.
    """
    if utterances == screens == "-":
        raise UserError("only one of --utterances and --screens can be standard input")
    settings = _settings()
    served = _load(model, settings)
    router = Router(settings.load_routes(), served.name, served.spec)
    refused = 0

    def refuse(message: str) -> None:
        nonlocal refused
        refused += 1
        click.echo(f"deixis: {message}", err=True)

    now_ms = time.time_ns() // 1_000_000
    histories = replaying.read_histories(screens, now_ms, refuse) if screens else {}
    heard = replaying.read_utterances(utterances, now_ms, refuse)
    for events in replaying.replay(heard, histories, served, router, settings.screen_max_age_s * 1000):
        _print_lines(events)
    sys.exit(1 if refused else 0)


@deixis.group()
def topics() -> None:
    """Manage the Kafka topics."""


@topics.command()
@click.option("--partitions", type=click.IntRange(1, 10_000), default=4, show_default=True, metavar="N")
@click.option("--replicas", type=click.IntRange(1, 100), metavar="N", help="[default: one a broker, up to 3]")
def create(partitions: int, replicas: int | None) -> None:
    """Create every topic that is missing. Safe to repeat."""
    import asyncio

    from stream.worker.topics import Topics, create_topics

    settings = _settings()
    wanted = Topics(settings, settings.load_routes())
    created = asyncio.run(create_topics(settings, wanted, partitions, replicas))
    for name in wanted.every:
        click.echo(f"{'created' if name in created else 'exists '} {name}")


def _settings() -> Settings:
    return Settings.from_environment(os.environ)


def _load(model: str | None, settings: Settings) -> Model:
    return Model.load(Path(model or settings.model), settings.device)


def _print_lines(values: Iterable[object]) -> None:
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(values))
    sys.stdout.buffer.flush()


def main() -> None:
    handler = logging.StreamHandler()
    logging.getLogger("deixis").addHandler(handler)
    logging.getLogger("deixis").setLevel(logging.INFO)
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())  # Its errors reach us as exceptions.
    try:
        deixis()
    except UserError as error:
        sys.exit(f"deixis: {error}")
