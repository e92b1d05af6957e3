"""Writes the parts of the manual that come from the code: `make docs`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args, get_type_hints

import msgspec

from stream import metrics
from stream.operations import schemas
from stream.settings import Settings, variable_of

FOLDER = Path(__file__).parent


def files() -> dict[Path, bytes]:
    tables = {
        "settings.md": {"settings": "\n".join(_settings()).strip()},
        "metrics.md": {
            "workers": _metrics(metrics.OF_EVERY_WORKER),
            "monitor": _metrics(metrics.OF_THE_MONITOR),
        },
    }
    pages = {FOLDER / name: _filled(FOLDER / name, parts).encode() for name, parts in tables.items()}
    return pages | {FOLDER / "schemas" / name: content for name, content in schemas.files(Settings()).items()}


def _filled(page: Path, parts: dict[str, str]) -> str:
    return re.sub(
        r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)",
        lambda marked: f"{marked[1]}{parts[marked[2]]}\n{marked[3]}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


def _settings() -> Iterator[str]:
    hints = get_type_hints(Settings, include_extras=True)
    for field in msgspec.structs.fields(Settings):
        about = get_args(hints[field.name])[-1]
        if heading := about.extra["under"]:
            yield f"\n## {heading}\n\n| Variable | Default | Meaning |\n|---|---|---|"
        value = (
            field.default if isinstance(field.default, str) else msgspec.json.encode(field.default).decode()
        )
        default = about.extra["default"] or (f"`{value}`" if value else "None")
        yield f"| `{variable_of(field.name)}` | {default} | {about.description} |"


def _metrics(declared: Sequence[metrics.Metric]) -> str:
    rows = [
        f"| `{m.name}` | {m.kind} | {', '.join(f'`{each}`' for each in m.labels)} | {m.meaning} |"
        for m in declared
    ]
    return "\n".join(["| Series | Kind | Labels | Meaning |", "|---|---|---|---|", *rows])


if __name__ == "__main__":
    for path, content in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
