"""Everyday requests from HWU64, SNIPS and CLINC150, under the starter model's labels.

Only their training splits are read.
"""

import gzip
import itertools
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from models.errors import UserError
from models.examples import Example, LabelledSpan

_LABELS = tomllib.loads(Path(__file__).with_name("labels.toml").read_text(encoding="utf-8"))
_UPSTREAM = {
    "hwu64": "https://github.com/xliuhw/NLU-Evaluation-Data, CrossValidation/out4RasaReal",
    "snips": "https://github.com/monologg/JointBERT, data/snips",
    "clinc150": "https://github.com/clinc/oos-eval, data/data_full.json",
}
_TIME_OF_DAY = re.compile(
    r"\b(am|pm|a m|p m|clock|noon|midnight|sunrise|sunset|hours?|minutes?|seconds?)\b|:"
)

_Raw = tuple[str, str, list[LabelledSpan] | None]  # Text, intent and slots, as the set labels them.


def everyday_requests(data: Path) -> list[Example]:
    readers = {"hwu64": _hwu64, "snips": _snips, "clinc150": _clinc150}
    examples: list[Example] = []
    for name, reader in readers.items():
        try:
            examples += _relabelled(name, reader(data / name))
        except FileNotFoundError as error:
            raise UserError(f"{error.filename} is missing: get it from {_UPSTREAM[name]}") from None
    return examples


def _relabelled(name: str, raw: Iterable[_Raw]) -> Iterator[Example]:
    intents, labels = _LABELS[name]["intents"], _LABELS[name].get("slots", {})
    for text, intent, spans in raw:
        if intent not in intents:
            continue
        slots: list[LabelledSpan] = []
        for span in sorted(spans or (), key=lambda span: span.start):
            label = labels.get(span.label)
            if span.label == "timeRange" and _TIME_OF_DAY.search(text[span.start : span.end]):
                label = "Time.value"
            if label and not (slots and span.start < slots[-1].end):
                slots.append(LabelledSpan(label, span.start, span.end))
        yield Example(text, intent=intents[intent], slots=None if spans is None else tuple(slots))


def _hwu64(folder: Path) -> Iterator[_Raw]:
    rasa = json.loads(gzip.decompress((folder / "fold1-train.json.gz").read_bytes()))
    for example in rasa["rasa_nlu_data"]["common_examples"]:
        spans = [LabelledSpan(e["entity"], e["start"], e["end"]) for e in example["entities"]]
        yield example["text"], example["intent"], spans


def _snips(folder: Path) -> Iterator[_Raw]:
    files = ((folder / "train" / name).read_text(encoding="utf-8") for name in ("seq.in", "seq.out", "label"))
    for sentence, tags, intent in zip(*(file.splitlines() for file in files), strict=True):
        words = sentence.split()
        spans: list[LabelledSpan] = []
        starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
        for word, start, tag in zip(words, starts, tags.split(), strict=False):
            if tag != "O":
                first = spans.pop().start if tag.startswith("I-") else start
                spans.append(LabelledSpan(tag[2:], first, start + len(word)))
        yield " ".join(words), intent.strip(), spans


def _clinc150(folder: Path) -> Iterator[_Raw]:
    splits = json.loads(gzip.decompress((folder / "data_full.json.gz").read_bytes()))
    for text, intent in splits["train"] + splits["oos_train"]:
        yield text, intent, None
