"""`make accuracy`: the default model on each public set, as the mean of three seeds, against its targets.

python -m tests.benchmarks.accuracy DATA [SET...]
"""

import os
import sys
from pathlib import Path
from statistics import fmean

from models.evaluation import evaluate, figures
from models.schema import OUT_OF_SCOPE
from models.training.comparison import runs_of
from models.training.recipe import Recipe
from models.training.vectors import load_vectors
from tests.benchmarks import public

SEEDS = range(3)


def screens(test, predictions):
    report = evaluate(test, predictions)
    named = [(wanted, got) for wanted, got in zip(test, predictions, strict=True) if wanted.referent]
    return {
        "contextual intent F1": report["contextual"].intent_f1.micro,
        "contextual slot F1": report["contextual"].slot_f1.micro,
        "non-contextual intent F1": report["non_contextual"].intent_f1.micro,
        "frame accuracy": report["all"].frame_accuracy,
        "named referents": figures(named).referent_accuracy,
    }


def sentences(test, predictions):
    overall = evaluate(test, predictions)["all"]
    return {
        "intent accuracy": overall.intent_f1.micro,
        "slot F1": overall.slot_f1.micro,
        "frame accuracy": overall.frame_accuracy,
        "slot F1 by overlap": overlap_f1(test, predictions),
    }


def overlap_f1(test, predictions):
    """HWU64's rule: a slot is found if one of its label overlaps it. Each prediction is used once."""
    hits = mentions = 0
    for wanted, got in zip(test, predictions, strict=True):
        unused = list(got.slots)
        mentions += len(wanted.slots) + len(unused)
        for slot in wanted.slots:
            if same := [
                s for s in unused if s.label == slot.label and s.start < slot.end and slot.start < s.end
            ]:
                unused.remove(same[0])
                hits += 1
    return 2 * hits / mentions


def scope(test, predictions):
    pairs = list(zip(test, predictions, strict=True))
    within, overall = figures([pair for pair in pairs if pair[0].intent != OUT_OF_SCOPE]), figures(pairs)
    return {
        "in-scope accuracy": within.intent_f1.micro,
        "out-of-scope recall": overall.intents[OUT_OF_SCOPE].recall,
        "in-scope calibration error": within.calibration_error,
        "overall calibration error": overall.calibration_error,
    }


SETS = {
    "sgd_screens": (
        screens,
        {"contextual intent F1": 97.5, "contextual slot F1": 94, "frame accuracy": 95.5},
    ),
    "sgd_held_out": (
        screens,
        {"contextual intent F1": 97.5, "contextual slot F1": 88, "frame accuracy": 92, "named referents": 95},
    ),
    "sgd_turns": (sentences, {"intent accuracy": 92}),
    "snips": (sentences, {"intent accuracy": 98.6, "slot F1": 96.3, "frame accuracy": 91}),
    "hwu64": (sentences, {"intent accuracy": 90.5, "slot F1 by overlap": 86}),
    "clinc150": (
        scope,
        {
            "in-scope accuracy": 94,
            "out-of-scope recall": 65,
            "in-scope calibration error": 3,
            "overall calibration error": 3,
        },
    ),
}


def main(data, names):
    vectors = load_vectors(data / "vectors/en-300d-60k.bin.gz")
    recipes = [Recipe(seed=seed) for seed in SEEDS]
    missed = 0
    for name in names:
        (measure, targets), split = SETS[name], getattr(public, name)(data)
        jobs = min(len(recipes), int(os.environ.get("JOBS", os.cpu_count())))
        runs = [measure(split.test, run.predictions) for run in runs_of(recipes, *split, vectors, jobs)]
        print(f"{name}: {len(split.train)} to train, {len(split.test)} to test")
        for figure in runs[0]:
            values = [100 * run[figure] for run in runs]
            line = f"  {figure:28}{fmean(values):6.2f}  ({' '.join(f'{value:.2f}' for value in values)})"
            if target := targets.get(figure):
                is_met = fmean(values) < target if "error" in figure else fmean(values) >= target
                line += f"  target {target}: {'met' if is_met else 'MISSED'}"
                missed += not is_met
            print(line, flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(1 if main(Path(sys.argv[1]), sys.argv[2:] or SETS) else 0)
