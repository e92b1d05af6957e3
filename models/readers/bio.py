"""A BIO folder: words in seq.in, their tags in seq.out and the intent in label, an example a line."""

from itertools import zip_longest
from pathlib import Path

from models.errors import UserError
from models.examples import LabelledSpan
from models.readers.common import Located, Notes, read_text, validated

FILES = ("seq.in", "seq.out", "label")

# IOBES and BILOU add tags for a slot's last word (E, L) and its only word (S, U).
_BEGINS = ("B-", "S-", "U-")
_CONTINUES = ("I-", "E-", "L-")


def read(folder: Path, notes: Notes) -> Located:
    files = [_filled_lines(folder / name) for name in FILES]
    _check_lengths(folder, files)
    for (at, text), (tags_at, tags), (_, intent) in zip(*(file.items() for file in files), strict=True):
        words, place = text.split(), f"{folder}, line {at}"
        slots = _slots(f"{folder / 'seq.out'}, line {tags_at}", words, tags.split(), notes)
        yield place, validated(place, " ".join(words), intent, slots)


def _filled_lines(path: Path) -> dict[int, str]:
    lines = enumerate(read_text(str(path)).split("\n"), start=1)
    return {number: line for number, line in lines if line.strip()}


def _check_lengths(folder: Path, files: list[dict[int, str]]) -> None:
    if len({len(file) for file in files}) == 1:
        return
    line = next(min(filter(None, numbers)) for numbers in zip_longest(*files) if len(set(numbers)) > 1)
    short = next(name for name, file in zip(FILES, files, strict=True) if line not in file)
    counts = ", ".join(f"{len(file)} in {name}" for name, file in zip(FILES, files, strict=True))
    raise UserError(f"{folder / short}, line {line}: blank or missing; the files' lines differ ({counts})")


def _slots(place: str, words: list[str], tags: list[str], notes: Notes) -> list[LabelledSpan]:
    if len(words) != len(tags):
        raise UserError(f"{place}: {len(tags)} tags for the {len(words)} words in seq.in")
    slots: list[LabelledSpan] = []
    start, unfinished = 0, None
    for word, tag in zip(words, tags, strict=True):
        prefix, label, end = tag[:2].upper(), tag[2:], start + len(word)
        if prefix == "O":
            unfinished = None
        elif prefix not in _BEGINS + _CONTINUES or not label:
            raise UserError(f"{place}: {tag!r} is not a tag such as O, B-artist or I-artist")
        else:
            if prefix in _CONTINUES and label == unfinished:
                start = slots.pop().start
            elif prefix in _CONTINUES:
                notes.add("slots with no B- tag, begun at their first word", place)
            slots.append(LabelledSpan(label, start, end))
            unfinished = label if prefix in ("B-", "I-") else None
        start = end + 1
    return slots
