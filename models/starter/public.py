"""Everyday requests from HWU64, SNIPS and CLINC150, under the starter model's labels.

Only their training splits are read.
"""

import gzip
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from models.errors import UserError
from models.examples import Example
from models.readers import read_examples
from models.schema import OUT_OF_SCOPE

_LABELS = tomllib.loads(Path(__file__).with_name("labels.toml").read_text(encoding="utf-8"))
_CLINC = "data_full.json.gz"
_UPSTREAM = {
    "hwu64": "https://github.com/xliuhw/NLU-Evaluation-Data, CrossValidation/out4RasaReal",
    "snips": "https://github.com/monologg/JointBERT, data/snips",
    "clinc150": "https://github.com/clinc/oos-eval, data/data_full.json",
}
_TIME_OF_DAY = re.compile(
    r"\b(am|pm|a m|p m|clock|noon|midnight|sunrise|sunset|hours?|minutes?|seconds?)\b|:"
)


def everyday_requests(data: Path) -> list[Example]:
    return [example for examples in everyday_sets(data).values() for example in examples]


def everyday_sets(data: Path) -> dict[str, list[Example]]:
    paths = {"hwu64": "hwu64/fold1-train.json.gz", "snips": "snips/train", "clinc150": f"clinc150/{_CLINC}"}
    examples: dict[str, list[Example]] = {}
    for name, path in paths.items():
        if not (data / path).exists():
            raise UserError(f"{data / path} is missing: get it from {_UPSTREAM[name]}")
        raw = clinc150_split(data / name, "train") if name == "clinc150" else read_examples(str(data / path))
        examples[name] = list(_relabelled(name, raw))
    return examples


def clinc150_split(folder: Path, split: str) -> list[Example]:
    splits = json.loads(gzip.decompress((folder / _CLINC).read_bytes()))
    within = [Example(text, intent=intent) for text, intent in splits[split]]
    return within + [Example(text, intent=OUT_OF_SCOPE) for text, _ in splits[f"oos_{split}"]]


def _relabelled(name: str, raw: Iterable[Example]) -> Iterator[Example]:
    intents, labels = _LABELS[name]["intents"], _LABELS[name].get("slots", {})
    for example in raw:
        if example.intent not in intents:
            continue
        slots = []
        for span in example.slots or ():
            label = labels.get(span.label)
            if span.label == "timeRange" and _TIME_OF_DAY.search(example.text[span.start : span.end]):
                label = "Time.value"
            if label:
                slots.append(replace(span, label=label))
        yield replace(example, intent=intents[example.intent], slots=example.slots and tuple(slots))
