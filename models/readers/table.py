"""CSV and TSV with a column for the text and one for the intent. Slots stay unlabelled."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress

from models.errors import UserError
from models.readers.common import Located, Notes, read_text, validated

_TEXT = ("text", "utterance", "sentence", "query", "example", "phrase")
_INTENT = ("intent", "label", "category", "class")
_DELIMITERS = ",;\t|"
_TOP_LINES = 20  # The header is among these.


Names = tuple[str, ...]  # A column's proper name, and then its synonyms.


def read(path: str, notes: Notes) -> Located:
    for place, cells in read_columns(path, (_TEXT, _INTENT), (), notes):
        yield place, validated(place, cells["text"], cells["intent"], None)


def read_columns(
    path: str, needed: Sequence[Names], optional: Sequence[str], notes: Notes
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its cells by their proper names."""
    lines = io.StringIO(read_text(path)).readlines()
    if not any(map(str.strip, lines)):
        return
    top, delimiter, header = _find_header(path, lines, needed, notes)
    wanted = [*needed, *((name,) for name in optional if name in header)]
    columns = {names[0]: _column(f"{path}, line {top}", header, names) for names in wanted}
    for place, row in _rows(path, lines, top, delimiter):
        if _names(row) == header:
            notes.add("repeats of the header, skipped", place)
            continue
        _check_width(place, row, header, max(columns.values()), delimiter)
        yield place, {name: row[column] for name, column in columns.items()}


def _find_header(
    path: str, lines: list[str], needed: Sequence[Names], notes: Notes
) -> tuple[int, str, list[str]]:
    """The header's line, the delimiter that splits it into the needed columns, and its names."""
    delimiters = _DELIMITERS
    above: list[tuple[int, list[str]]] = []
    for number, line in enumerate(lines[:_TOP_LINES], start=1):
        hint = line.lstrip('"')
        if hint.lower().startswith("sep=") and hint[4:5] not in ('"', "\n", " ", ""):  # Excel's.
            delimiters = hint[4]
            continue
        splits = {delimiter: _split(line, delimiter) for delimiter in delimiters}
        for delimiter, names in splits.items():
            if all(set(names) & set(known) for known in needed):
                if above:
                    notes.add("lines above the header, skipped", f"{path}, line {above[0][0]}", len(above))
                return number, delimiter, names
        if any(names := max(splits.values(), key=len)):
            above.append((number, names))
    number, names = max(above, key=lambda line: bool(set(line[1]) & set().union(*needed)), default=(1, []))
    missing = [known for known in needed if not set(names) & set(known)]
    wanted = " and ".join(
        f"no {name} column" + (f" (or {', '.join(more)})" if more else "") for name, *more in missing
    )
    raise UserError(f"{path}, line {number}: the header has {wanted}; found {str(names)[:200]}")


def _split(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
    return []


def _names(row: list[str]) -> list[str]:
    """Headers without case, padding or a plural."""
    names = [cell.lstrip("\ufeff").strip().casefold() for cell in row]
    return [name[:-1] if name.endswith("s") and name[:-1] in _TEXT + _INTENT else name for name in names]


def _column(place: str, header: list[str], names: Names) -> int:
    """The column with the proper name, or else the only one with a synonym."""
    wanted = names[:1] if names[0] in header else names
    found = [index for index, name in enumerate(header) if name in wanted]
    if len(found) > 1:
        rivals = " and ".join(f"{index + 1} ({header[index]})" for index in found)
        raise UserError(f"{place}: columns {rivals} could each be the {names[0]}; name only one {names[0]}")
    return found[0]


def _rows(path: str, lines: list[str], top: int, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Each row under the header that is not blank, with the line that it starts on."""
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = top + 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield f"{path}, line {number}", cells
            number = top + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f'{path}, line {number}: a quote is not closed at the end of its cell; write "" for one '
            f"inside a quoted cell ({error})"
        ) from None


def _check_width(place: str, row: list[str], header: list[str], last_used: int, delimiter: str) -> None:
    """Empty cells may be missing or spare at the end, unless that could hide a text split in two."""
    if len(row) > len(header) and (any(row[len(header) :]) or last_used < len(header) - 1):
        remedy = f"put quotes round a text that holds {delimiter!r}"
    elif any(header[len(row) :]):
        remedy = f"give each column a cell, with {delimiter!r} between them"
    else:
        return
    raise UserError(f"{place}: the header has {len(header)} columns and this row has {len(row)}; {remedy}")
