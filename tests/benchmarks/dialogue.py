"""`make dialogue`: what the dialogue, the alternatives and the voice each add, as means of three seeds.

python -m tests.benchmarks.dialogue DATA [sim|dstc2|speech...]
"""

import os
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace
from sklearn.feature_extraction import DictVectorizer
from sklearn.svm import LinearSVC

from models import variants
from models.evaluation import figures
from models.training.comparison import runs_of
from models.training.recipe import Recipe
from models.training.vectors import load_vectors
from tests.benchmarks import public
from tests.support.spoken import spoken

SEEDS = range(3)


def answers(train, test, vectors, variant=None):
    recipes = [Recipe(variant=variant, seed=seed) for seed in SEEDS]
    jobs = min(len(recipes), int(os.environ.get("JOBS", os.cpu_count())))
    return [run.predictions for run in runs_of(recipes, train, None, test, vectors, jobs)]


def accuracy(test, predictions):
    return fmean(wanted.intent == got.intent for wanted, got in zip(test, predictions, strict=True))


def show(name, values):
    print(
        f"  {name:52}{100 * fmean(values):6.2f}  ({' '.join(f'{100 * v:.2f}' for v in values)})", flush=True
    )


def sim(data, vectors):
    train, _, test = public.sim(data)
    firsts = {}
    for number, example in enumerate(test):
        firsts.setdefault(example.dialogue, number)
    for variant in (variants.BASELINE, *variants.DIALOGUE):
        runs = answers(train, test, vectors, variant)
        show(f"{variant}: intent accuracy", [accuracy(test, run) for run in runs])
        movies = [[pair for pair in zip(test, run, strict=True) if "movies" in pair[0].id] for run in runs]
        show(f"{variant}: slot F1 on Sim-M test", [figures(pairs).slot_f1.micro for pairs in movies])
        if variant == variants.BASELINE:
            repeated = [[run[firsts[example.dialogue]] for example in test] for run in runs]
            show("repeat the first turn's answer: intent accuracy", [accuracy(test, run) for run in repeated])


def dstc2(data, vectors):
    train, _, test = public.dstc2(data)
    best_only = [[replace(example, alternatives=None) for example in part] for part in (train, test)]
    for name, parts in [("1-best", best_only), ("alternatives", (train, test))]:
        show(f"linear n-grams, {name}", [linear_accuracy(*parts)])
        show(f"deixis, {name}", [accuracy(test, run) for run in answers(*parts, vectors)])
    voted = answers(best_only[0], test, vectors)
    show("deixis, alternatives only when serving", [accuracy(test, run) for run in voted])


def linear_accuracy(train, test):
    """A support vector machine on the words and pairs of the readings, the prompt and the turn before."""

    def grams(text):
        words = text.casefold().split()
        return {*words, *map(" ".join, pairwise(words))}

    def features(example):
        readings = [example.text, *(other.text for other in example.alternatives or ())]
        counts = Counter(gram for text in readings for gram in grams(text))
        found = {gram: (n / len(readings)) ** 0.5 for gram, n in counts.items()}
        before = example.earlier[-1].text if example.earlier else ""
        for name, text, weight in [("prompt", example.prompt.text, 2), ("before", before, 0.5)]:
            found |= {f"{name}:{gram}": weight / len(grams(text)) ** 0.5 for gram in grams(text)}
        return found

    columns = DictVectorizer(sparse=False)
    model = LinearSVC(C=0.3, random_state=0)
    model.fit(columns.fit_transform(map(features, train)), [example.intent for example in train])
    return model.score(columns.transform(map(features, test)), [example.intent for example in test])


def speech(data, vectors):
    train, test = spoken(3000, seed=0), spoken(2000, seed=1)
    silent_train, silent_test = ([replace(e, speech=None) for e in part] for part in (train, test))
    show("words alone", [accuracy(test, run) for run in answers(silent_train, test, vectors)])
    runs = answers(train, test + silent_test, vectors)
    show("with the numbers", [accuracy(test, run[: len(test)]) for run in runs])
    show("trained with them, served without", [accuracy(test, run[len(test) :]) for run in runs])


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]), {part.__name__: part for part in (sim, dstc2, speech)}
    pretrained = load_vectors(folder / "vectors/en-300d-60k.bin.gz")
    for name in sys.argv[2:] or parts:
        print(name)
        parts[name](folder, pretrained)
