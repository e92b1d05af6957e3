"""Trains and scores several recipes, side by side."""

import logging
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from models.backends.choice import Device
from models.examples import Example
from models.model import Model
from models.schema import Prediction
from models.training.embedding import Vectors
from models.training.recipe import Recipe
from models.training.trainer import train

log = logging.getLogger("deixis.train")


class Run(NamedTuple):
    predictions: list[Prediction]
    seconds: float  # Of the processor, for each.


def runs_of(
    recipes: Sequence[Recipe],
    examples: Sequence[Example],
    dev: Sequence[Example] | None,
    test: Sequence[Example],
    vectors: Vectors,
    jobs: int,
    device: Device,
) -> Iterator[Run]:
    """Each recipe's answers to `test`, in order. Each of the `jobs` processes uses one core."""
    run = partial(_train_and_predict, examples, dev, test, vectors, device)
    log.info("training %d models, %d at a time", len(recipes), jobs)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _be_quiet) as pool:
        for number, result in enumerate(pool.map(run, recipes), start=1):
            log.info("trained %d of %d", number, len(recipes))
            yield result


def _be_quiet() -> None:
    logging.getLogger("deixis").setLevel(logging.ERROR)


def _train_and_predict(
    examples: Sequence[Example],
    dev: Sequence[Example] | None,
    test: Sequence[Example],
    vectors: Vectors,
    device: Device,
    recipe: Recipe,
) -> Run:
    model = Model.open(train("compared", examples, dev, vectors, recipe, device), device)
    start = time.process_time()
    predictions = model.predict_all(test)
    return Run(predictions, (time.process_time() - start) / len(test))
