"""Commands that change the model of running workers."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from models import examples as reading
from models.bundle import STARTER
from models.errors import UserError
from models.examples import Example
from models.readers import read_examples
from models.tables import aligned
from models.tally import SEGMENTS
from models.verification import load_verified
from stream.cli.common import Number, device_ids, json_option, plain, print_json, read_settings, warn
from stream.cli.window import Window, window_options
from stream.core.forgetting import hashed
from stream.core.rollout import Plan, Release, Trial
from stream.core.routing import Router
from stream.quality import comparison
from stream.quality.records import Label, Sample

if TYPE_CHECKING:
    from stream.redis.roster import Report


bundle_argument = click.argument("bundle", metavar="DIR", type=Path)
wait_option = click.option(
    "--wait",
    type=click.IntRange(2),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="For the workers.",
)
percent_option = functools.partial(click.option, "--percent", type=Number(0, 100), metavar="N")


@click.group()
def rollout() -> None:
    """Change the model of running workers, with no restart.

    DIR is a bundle that this command and every worker can read at the same path. If any worker cannot load
    it, all keep the model that they had.
    """


@rollout.command()
@bundle_argument
@wait_option
def deploy(bundle: Path, wait: int) -> None:
    """Serve DIR to every device."""
    release = _verified(bundle)
    _advance(lambda plan: plan.deployed(release), wait)


@rollout.command()
@bundle_argument
@percent_option(help="Of devices. [default: 5, or none with --device]")
@click.option(
    "--device",
    "devices",
    metavar="ID",
    multiple=True,
    callback=device_ids,
    help="This device too; may be repeated.",
)
@wait_option
def canary(bundle: Path, percent: float | None, devices: tuple[str, ...], wait: int) -> None:
    """Serve DIR to some devices. A larger share keeps those of a smaller."""
    percent = (0 if devices else 5) if percent is None else percent
    trial = Trial(_verified(bundle), "canary", percent, frozenset(map(hashed, devices)))
    _advance(lambda plan: plan.tried(trial), wait)


@rollout.command()
@bundle_argument
@percent_option(default=100, show_default=True, help="Of devices.")
@wait_option
def shadow(bundle: Path, percent: float, wait: int) -> None:
    """Run DIR beside the serving model and count where they differ. Its answers are never sent."""
    trial = Trial(_verified(bundle), "shadow", percent)
    _advance(lambda plan: plan.tried(trial), wait)


@rollout.command()
@wait_option
def promote(wait: int) -> None:
    """Serve the canary or shadow to every device."""
    _advance(Plan.promoted, wait)


@rollout.command()
@wait_option
def rollback(wait: int) -> None:
    """End the canary or shadow; or, with neither, go back to the model before."""
    from stream.kafka.commands import run
    from stream.operations.rollout import roll_back

    _show(run(roll_back(read_settings(), wait)))


@rollout.command()
@wait_option
def reset(wait: int) -> None:
    """Serve each worker's own DEIXIS_MODEL again."""
    _advance(lambda plan: plan.deployed(None), wait)


@rollout.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(as_json: bool) -> None:
    """Show the plan, and what each worker serves."""
    from stream.kafka.commands import run
    from stream.kafka.orders import read_plan
    from stream.operations.orders import workers

    settings = read_settings()
    plan = run(read_plan(settings))
    if as_json:
        print_json({"plan": plan, "workers": run(workers(settings))})
        return
    rows = [["serving", _named(plan.serving)]]
    if trial := plan.trial:
        more = f" and {len(trial.device_hashes)} by name" if trial.device_hashes else ""
        rows.append([trial.role, f"{_named(trial.release)}, for {trial.percent:g}% of devices{more}"])
    click.echo(aligned(rows + [["earlier", _named(release)] for release in plan.earlier], left=2) + "\n")
    _show(run(workers(settings)))


@rollout.command()
@click.argument("old")
@click.argument("new")
@window_options(hours=None)
@click.option("--examples", metavar="FILE", help="Use these labelled examples, and not samples.")
@click.option("--tolerance", type=Number(0, 100), default=0, metavar="POINTS", help="A fall that may pass.")
@json_option
def compare(
    window: Window, old: str, new: str, examples: str | None, tolerance: float, as_json: bool
) -> None:
    """Score two bundles on labelled samples, and fail if NEW is worse in either segment.

    The samples are those in the topics, or else in FOLDER or the named files. OLD may be `starter`.
    """
    from stream.labelling.selection import each_example

    settings, labelled = read_settings(), list[Example]()
    folders = (
        STARTER if name == "starter" and not Path(name).exists() else Path(name) for name in (old, new)
    )
    models = [load_verified(folder, settings.device) for folder in folders]
    if examples:
        labelled += reading.in_dialogues(read_examples(examples), settings.dialogue_turns)
    else:
        window.archive.require(Sample, Label)
        each_example(window.archive, *window.bounds(), lambda e: labelled.append(msgspec.convert(e, Example)))
    if not labelled:
        raise UserError("no sample has a label: see docs/labelling.md, or give --examples FILE")
    before, after = (model.predict_all(labelled) for model in models)
    rows = list(comparison.compare(labelled, before, after, tolerance / 100))
    if as_json:
        print_json({"old": models[0].name, "new": models[1].name, "figures": rows})
    else:
        heading = ["segment", "figure", "examples", *(model.name for model in models), "change", ""]
        click.echo(aligned([heading, *map(_cells, rows)], left=2))
    for segment in set(SEGMENTS) - {row.segment for row in rows}:
        warn(f"no example is {segment}, so that segment was not compared")
    if worse := sorted({row.segment for row in rows if row.is_worse}):
        sys.exit(f"deixis: {models[1].name} is worse on {' and '.join(worse)} requests")


def _cells(row: comparison.Compared) -> list[str]:
    figures = f"{100 * row.old:.2f}", f"{100 * row.new:.2f}", f"{100 * (row.new - row.old):+.2f}"
    return [row.segment, row.figure, str(row.examples), *figures, "worse" if row.is_worse else ""]


def _verified(folder: Path) -> Release:
    settings = read_settings()
    if str(folder) == "starter" and not folder.exists():
        raise UserError(
            "give a folder; `deixis rollout reset` goes back to the model that the workers began with"
        )
    model = load_verified(folder, "cpu")
    if advice := Router(settings.load_routes(), model.name, model.spec).advice():
        warn(advice)
    return Release(model.name, os.path.abspath(folder))  # noqa: PTH100 - A worker follows links for itself.


def _advance(change: Callable[[Plan], Plan], seconds: int) -> None:
    from stream.kafka.commands import run
    from stream.operations.rollout import advance

    _show(run(advance(read_settings(), change, seconds)))


def _named(release: Release | None) -> str:
    return plain(f"{release.name} in {release.folder}") if release else "the workers' DEIXIS_MODEL"


def _show(reports: Sequence[Report]) -> None:
    for report in reports:
        parts = f"{report.worker} serves {report.serving}", report.trial, report.failure
        click.echo(plain("; ".join(filter(None, parts))))
    if not reports:
        click.echo("no worker is running: each follows the plan when it starts")
