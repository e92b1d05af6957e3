"""A folder: BIO's three files, or one split of Schema-Guided Dialogue."""

from collections import Counter
from pathlib import Path

from models.errors import UserError
from models.readers import bio, json_array
from models.readers.common import Located, Notes, read_text

_DIALOGUES = ("dialogues_*.json", "dialogues_*.json.gz")
_SPLITS = [f"{split}.json{gz}" for split in ("train", "dev", "test") for gz in ("", ".gz")]


def read(folder: Path, notes: Notes) -> Located:
    try:
        if (folder / "seq.in").exists():
            return bio.read(folder, notes)
        if files := _matching(folder, *_DIALOGUES):
            return _dialogues(files, notes)
        choices = _choices(folder)
    except OSError as error:
        raise UserError(f"cannot read {folder}: {error.strerror}") from None
    remedy = f"give one of {', '.join(map(str, choices))}" if choices else "name the files in it"
    raise UserError(
        f"{folder} is a folder, but not a BIO one with seq.in, seq.out and label, "
        f"nor a Schema-Guided one with dialogues_*.json: {remedy}"
    )


def _choices(folder: Path) -> list[Path]:
    """The splits inside a data set's folder, or inside a folder of data sets."""
    inner = {file.parent for file in _matching(folder, "*/seq.in", *(f"*/{d}" for d in _DIALOGUES))}
    files = _matching(folder, *_SPLITS) or _matching(folder, *(f"*/{split}" for split in _SPLITS))
    return sorted(inner) + files


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


def _dialogues(files: list[Path], notes: Notes) -> Located:
    ids: Counter[str] = Counter()
    for file in files:
        path = str(file)
        if file.with_suffix("") in files:
            notes.add("gzipped files beside their unpacked copy, skipped", path)
            continue
        before = ids.total()
        yield from json_array.parse(path, read_text(path), ids, notes)
        if ids.total() == before:
            notes.add("files with no examples", path)
