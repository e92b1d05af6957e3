"""`make bench-f1`: how far live intent F1 strays from the truth, with 108 intents and 2,000 labels."""

import sys
from pathlib import Path

import numpy as np

from models.tables import aligned
from tests.benchmarks.population import population
from tests.support.surveys import Answers, generated_answers, survey, zipf_shares

REPEATS, SEED = 500, 1


def real_answers(data):
    model, known, _ = population(data)
    examples = [example for group in known.values() for example in group]
    expected, answers = np.array([example.intent for example in examples]), model.predict(examples)
    predicted, confidences = (
        np.array([getattr(a, part) for a in answers]) for part in ("intent", "confidence")
    )
    return Answers(expected, predicted, confidences, zipf_shares(expected, SEED))


def main(data):
    ways = {"deixis": {}, "deixis, a fifth labelled": {"samples": 10_000}, "uniform": {"uniform": True}}
    figures = [f"{average} {part}" for average in ("micro", "macro") for part in ("bias", "error", "covered")]
    rows = [["answers", "sampling", "labels", *figures]]
    for name, answers in (("generated", generated_answers(SEED)), ("a model's", real_answers(data))):
        for way, options in ways.items():
            micro, macro, labels = survey(answers, REPEATS, SEED, **options)
            rows.append([name, way, f"{labels:.0f}", *(f"{figure:.2f}" for figure in (*micro, *macro))])
    print(aligned(rows, left=2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
