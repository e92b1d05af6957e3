"""Commands that train."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from models import evaluation, tables
from models.bundle import check_destination, shelve
from models.errors import UserError
from models.examples import Example
from models.readers import read_examples
from models.training.suitable import variant_for, variants_for
from models.variants import DIALOGUE, SCREEN
from stream.cli.common import json_option, print_json, read_settings


class _TakesLists(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Lets `--train a b` mean `--train a --train b`, and the same for any option that can be repeated."""
        repeatable = {name for param in self.params if param.multiple for name in param.opts}
        spread: list[str] = []
        for argument in args:
            if len(spread) > 1 and spread[-2] in repeatable and not argument.startswith("-"):
                spread.append(spread[-2])
            spread.append(argument)
        return super().parse_args(context, spread)


def _data_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.option(
            "--train", "files", metavar="FILE...", multiple=True, required=True, help="Labelled examples."
        ),
        click.option(
            "--dev", metavar="FILE", help="Examples to calibrate on. [default: some of the training data]"
        ),
        click.option(
            "--vectors", type=Path, metavar="FILE", help="Word vectors: word2vec, GloVe or fastText."
        ),
        click.option(
            "--epochs",
            type=click.IntRange(1),
            metavar="N",
            help="Small data gets more, to fill 400 batches. [default: 40, or fewer for large data]",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _read_data(files: tuple[str, ...], dev: str | None) -> tuple[list[Example], list[Example] | None]:
    return read_examples(*files, to_learn=True), read_examples(dev) if dev else None


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"training needs {error.name}: install the extra, as in `pip install '.[train]'`"
        ) from None


@click.command(cls=_TakesLists)
@_data_options
@click.option(
    "--variant",
    metavar="NAME",
    help=f"baseline; one for the screen ({', '.join(SCREEN)}); "
    f"one for the dialogue ({', '.join(DIALOGUE)}); "
    "or one of each, as in cnn+memory. [default: the best for the data's context]",
)
@click.option("--small", is_flag=True, help="Half the units: faster to serve, and a little less accurate.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, metavar="N")
@click.option("--out", type=Path, metavar="DIR", required=True, help="Where to write the bundle.")
def train(
    files: tuple[str, ...],
    dev: str | None,
    vectors: Path | None,
    epochs: int | None,
    variant: str | None,
    small: bool,
    seed: int,
    out: Path,
) -> None:
    """Train a model and write its bundle."""
    device = read_settings().device
    examples, held_out = _read_data(files, dev)
    variant_for(examples, variant)
    check_destination(out)
    with _needing_the_extra():
        from models.training import trainer
        from models.training.recipe import SMALL, Recipe
        from models.training.vectors import load_vectors
    recipe = Recipe(variant=variant, seed=seed, epochs=epochs, widths=SMALL if small else Recipe().widths)
    pretrained = load_vectors(vectors) if vectors else {}
    bundle = trainer.train(out.resolve().name, examples, held_out, pretrained, recipe, device)
    if shelf := shelve(out, bundle.name):
        click.echo(f"kept the bundle that was there in {shelf}", err=True)
    bundle.save(out)
    click.echo(f"wrote {bundle.name} to {out}", err=True)


@click.command(cls=_TakesLists)
@_data_options
@click.option("--test", metavar="FILE", help="Examples to score. [default: some of the training data]")
@click.option(
    "--variants",
    metavar="NAME...",
    multiple=True,
    help="As for `train`; gains are over the first. [default: all that suit the data]",
)
@click.option("--seeds", type=click.IntRange(1, 100), default=3, show_default=True, metavar="N")
@click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Trainings at a time. [default: one a core, up to 4]"
)
@json_option
def compare(
    files: tuple[str, ...],
    dev: str | None,
    vectors: Path | None,
    epochs: int | None,
    test: str | None,
    variants: tuple[str, ...],
    seeds: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Train variants with several seeds each, and print their mean scores side by side."""
    device = read_settings().device
    examples, held_out = _read_data(files, dev)
    with _needing_the_extra():
        from models.training.comparison import runs_of
        from models.training.dataset import set_aside_dev
        from models.training.recipe import Recipe
        from models.training.vectors import load_vectors
    examples, scored = (examples, read_examples(test)) if test else set_aside_dev(examples, seed=0)
    if not scored:
        raise UserError("there are too few examples to set any aside: give some with --test")
    chosen = [variant_for(examples, name) for name in variants] or variants_for(examples)
    names = list(dict.fromkeys(map(str, chosen)))
    recipes = [Recipe(variant=name, seed=seed, epochs=epochs) for name in names for seed in range(seeds)]
    pretrained = load_vectors(vectors) if vectors else {}
    jobs = min(jobs or min(os.cpu_count() or 1, 4), len(recipes))
    results = iter(list(runs_of(recipes, examples, held_out, scored, pretrained, jobs, device)))
    runs = {name: list(itertools.islice(results, seeds)) for name in names}
    reports = {name: [evaluation.evaluate(scored, run.predictions) for run in runs[name]] for name in names}
    if as_json:
        print_json(reports)
    else:
        seconds = {name: min(run.seconds for run in runs[name]) for name in names}
        click.echo(f"{tables.comparison(reports)}\n\n{tables.costs(reports, seconds)}")
