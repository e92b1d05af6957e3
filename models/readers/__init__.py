"""Labelled examples from files in any supported format.

A reader yields each example with its place in the file. Whatever it cannot keep is either refused
with that place or counted in `Notes`: nothing is dropped in silence.
"""

import io
import itertools
import os
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from models.errors import UserError
from models.examples import Example, in_dialogues
from models.readers import bio, folders, json_array, json_lines, rasa_json, table
from models.readers.common import Located, Notes, as_text, read_bytes
from models.readers.learnable import learnable

__all__ = ["read_examples"]

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_ARCHIVES = (".tar", ".tgz", ".xz", ".bz2", ".zst", ".zip", ".7z")


def read_examples(*paths: str, to_learn: bool = False) -> list[Example]:
    """The examples in these files and folders. `to_learn` also checks that training can use them."""
    examples: list[Example] = []
    notes = Notes()
    for path in paths:
        found = _with_earlier_turns(_read(path, notes))
        source, before = paths.index(path), len(examples)
        for _, example in learnable(found, notes) if to_learn else found:
            if len(paths) > 1 and example.dialogue is not None:  # An id holds only within its file.
                example = replace(example, dialogue=f"{source}:{example.dialogue!r}")
            examples.append(example)
        if len(examples) == before and len(paths) > 1:
            notes.add("files with no examples", path)
    notes.warn()
    if not examples:
        raise UserError(f"there are no examples in {', '.join(paths)}")
    return examples


def _with_earlier_turns(found: Located) -> Located:
    places, examples = itertools.tee(found)
    return zip((place for place, _ in places), in_dialogues(example for _, example in examples), strict=True)


def _read(path: str, notes: Notes) -> Located:
    name = Path(path.lower().removesuffix(".gz")).name
    if path != "-" and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
        return folders.read(Path(path), notes)
    if name in bio.FILES:
        raise UserError(f"{path} is one part of a BIO folder: give the folder, {Path(path).parent}")
    if name.endswith(_SPREADSHEETS):
        raise UserError(f"{path} is a spreadsheet: save it as CSV, in UTF-8")
    if name.endswith(_ARCHIVES):
        raise UserError(f"{path} is an archive: unpack it, and give a file or one split's folder from it")
    if name.endswith((".csv", ".tsv")):
        return table.read(path, notes)
    if name.endswith((".yml", ".yaml")):
        from models.readers import rasa_yaml  # Only this format needs PyYAML.

        return rasa_yaml.read(path, notes)
    if name.endswith(".json"):
        data = read_bytes(path)
        if json_lines.holds_them(data):
            return json_lines.parse(path, io.BytesIO(data))
        text = as_text(path, data)
        if json_array.holds_one(text):
            return json_array.parse(path, text, Counter(), notes)
        return rasa_json.parse(path, text, notes)
    return json_lines.read(path)
