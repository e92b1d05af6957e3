"""The command that times a model and a worker."""

import os
import signal
import sys
from itertools import islice

import click

from models import examples
from models.errors import UserError
from models.schema import MAX_ITEMS
from stream.cli.common import load_model, model_option, print_json, read_settings
from stream.core.events import BadRecord
from stream.offline.scratch import needing_room

_MOST_EXAMPLES = 50_000
_MOST_ITEMS_IN_ALL = 30_000_000  # The whole trace is held in memory.


@click.command(context_settings={"show_default": True})
@model_option
@click.option("--examples", "file", metavar="FILE", help="Your own, as for `predict`. [default: generated]")
@click.option("--utterances", type=click.IntRange(100, 5_000_000), default=100_000, metavar="N")
@click.option("--devices", type=click.IntRange(1), default=10_000, metavar="N")
@click.option("--items", type=click.IntRange(0, MAX_ITEMS), default=5, metavar="N", help="On each screen.")
@click.option("--words", type=click.IntRange(1, 300), metavar="N", help="Cut or join texts to this length.")
@click.option("--prompts", is_flag=True, help="Send a prompt before each utterance.")
@click.option("--partitions", type=click.IntRange(1, 256), default=4, metavar="N")
@click.option(
    "--rate",
    type=click.IntRange(0, 20_000),
    default=1000,
    metavar="N",
    help="Utterances a second in the live run; 0 for none.",
)
@click.option("--seconds", type=click.IntRange(1, 60), default=8, metavar="N", help="Of the live run.")
@click.option("--target", type=click.IntRange(1), default=100_000, metavar="N", help="The rate to size for.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def bench(
    model: str | None,
    file: str | None,
    utterances: int,
    devices: int,
    items: int,
    words: int | None,
    prompts: bool,
    partitions: int,
    rate: int,
    seconds: int,
    target: int,
    as_json: bool,
) -> None:
    """Time the model and a worker on this machine, and size a deployment.

    The worker runs only if DEIXIS_BROKER is set. It has a namespace of its own on that Kafka and on
    DEIXIS_REDIS_URL, which is deleted afterwards. If an answer is lost or wrong, the exit status is 1.
    """
    from stream.bench import report, runs, traffic
    from stream.kafka.commands import run

    if max(utterances, rate * seconds) * items > _MOST_ITEMS_IN_ALL:
        raise UserError(
            f"with {items} items a screen, a run can have {_MOST_ITEMS_IN_ALL // items:,} utterances"
        )
    settings = read_settings(model=model)
    served = load_model(settings)
    given = (
        list(islice(examples.read(file, examples.Query), _MOST_EXAMPLES))
        if file
        else traffic.generated_examples()
    )
    if not given:
        raise UserError(f"there are no examples in {file}")
    tracer = traffic.Tracer(given, traffic.Shape(utterances, devices, items, words, prompts, partitions))
    backlog = live = None
    with needing_room():
        try:
            contest = runs.Contest(tracer, served, settings)
        except BadRecord as error:
            raise UserError(f"a worker would refuse the events made from these examples: {error}") from None
        if os.environ.get("DEIXIS_BROKER", "").strip():
            _interrupt_on_any_signal()
            backlog, live = run(contest.run(runs.launch_worker, rate, seconds))
        times = contest.time_model()
    sizing = report.sized(target, backlog) if backlog else None
    found = report.Report(
        served.name, served.backend.device, tracer.shape, times, contest.replay, backlog, live, sizing
    )
    if as_json:
        print_json(found)
    else:
        click.echo(report.as_text(found))
    sys.exit(0 if found.is_right() else 1)


def _interrupt_on_any_signal() -> None:
    """So that the worker is stopped and the namespace deleted, even in a background job."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], lambda *_: signal.raise_signal(signal.SIGINT))
