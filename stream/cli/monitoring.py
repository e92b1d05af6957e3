"""Commands that show how well the model understands, and what has changed."""

from pathlib import Path

import click

from models.bundle import STARTER
from models.errors import UserError
from models.files import replacing
from stream.cli.common import (
    json_option,
    load_bundle,
    load_model,
    print_json,
    read_settings,
    serving_option,
    serving_settings,
)
from stream.cli.window import Window, window_options
from stream.clock import now_ms

_LEAST_REFERENCE = 200


@click.command()
@window_options(hours=24)
@serving_option
@json_option
@click.option("--html", type=Path, metavar="FILE", help="Also write one self-contained page, with plots.")
def report(window: Window, model: str | None, as_json: bool, html: Path | None) -> None:
    """Live F1, the estimate from confidence, and drift: from the topics, or from FOLDER or the named files.

    Drift is that of the model's answers, against its reference.
    """
    from stream.report import figures, text

    settings = serving_settings(model, is_live=window.archive.files is None)
    name = load_bundle(settings).name
    if html:
        window.archive.protect(html)
    made = figures.report(
        window.archive, *window.bounds(), settings.load_reference(name), settings.drift_tolerance
    )
    if html:
        from stream.report import page

        with replacing(html) as file:
            file.write(page.render(made).encode())
    if as_json:
        print_json(made)
    elif str(html) != "-":
        click.echo(text.render(made))


@click.command()
@window_options(hours=7 * 24)
@serving_option
@click.option("--examples", metavar="FILE", help="Make it from these examples, and not from traffic.")
@click.option(
    "--out", type=Path, metavar="FILE", help="[default: DEIXIS_REFERENCE, or the one in the bundle]"
)
def reference(window: Window, model: str | None, examples: str | None, out: Path | None) -> None:
    """Replace what drift is measured against with a window of the model's real traffic.

    Take whole days that were normal. Workers read it when they start.
    """
    from models import examples as reading
    from models.drift_reference import Reference
    from stream.report.references import of_traffic

    settings = serving_settings(model, is_live=window.archive.files is None and not examples)
    out = out or settings.reference_path()
    if out.resolve().is_relative_to(STARTER.resolve()):
        raise UserError(
            "the starter model is part of the package: give --out FILE, and set DEIXIS_REFERENCE to it"
        )
    window.archive.protect(out)
    if examples:
        queries = reading.in_dialogues(reading.read(examples, reading.Query), settings.dialogue_turns)
        made = Reference.of_examples(load_model(settings), queries)
    else:
        made = of_traffic(window.archive, load_bundle(settings).name, *window.bounds())
    if made.size < _LEAST_REFERENCE:
        raise UserError(
            f"that has {made.size} answers of {made.model}, and a reference needs {_LEAST_REFERENCE}"
        )
    made.save(out)
    click.echo(f"wrote a reference of {made.size} answers to {out}: restart the workers to use it", err=True)


@click.command()
@click.option("--drift", is_flag=True, help="From half-way, bring on four mishaps, one after another.")
@click.option(
    "--out", type=Path, metavar="FOLDER", help="Simulate a day with no servers, for `deixis report FOLDER`."
)
@click.option(
    "--send", is_flag=True, help="Send events to Kafka, where workers answer and route them as real ones."
)
@click.option(
    "--rate",
    type=click.IntRange(1, 5000),
    default=200,
    show_default=True,
    help="Utterances a second, to send.",
)
@click.option(
    "--seconds", type=click.IntRange(1), default=1800, show_default=True, help="How long to send for."
)
@click.option("--seed", type=int, default=1, show_default=True, metavar="N")
def simulate(drift: bool, out: Path | None, send: bool, rate: int, seconds: int, seed: int) -> None:
    """Generate traffic for the starter model, and labels for its samples."""
    if bool(out) == send:
        raise UserError(
            "say where it should go: either --out FOLDER, or --send to Kafka (never in production)"
        )
    settings = read_settings()
    if out:
        from stream import archive
        from stream.simulation import offline

        with archive.writing(out) as write:
            for record in offline.day(load_model(settings), settings, drift, seed, now_ms()):
                write(record)
        click.echo(f"simulated {offline.UTTERANCES} utterances: now run `deixis report {out}`", err=True)
    else:
        from stream.kafka.commands import run
        from stream.simulation.live import Simulation

        simulation = Simulation(settings, seed)
        run(
            simulation.run(
                rate, seconds, drift, lambda mishap: click.echo(f"from now on: a {mishap}", err=True)
            )
        )
        click.echo(f"sent {simulation.sent} utterances and {simulation.labelled} labels", err=True)
