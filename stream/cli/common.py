"""What the commands share."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import click
import msgspec

from models.bundle import Bundle
from models.model import Model
from stream.garbage import collect_seldom
from stream.settings import Settings

model_option = click.option(
    "--model", metavar="DIR", help="A model bundle. [default: DEIXIS_MODEL, or the starter model]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, with figures from 0 to 1.")


def read_settings(model: str | None = None) -> Settings:
    return Settings.from_environment({**os.environ, **({"DEIXIS_MODEL": model} if model else {})})


def load_bundle(model: str | None, settings: Settings) -> Bundle:
    return Bundle.load(Path(model or settings.model))


def load_model(model: str | None, settings: Settings) -> Model:
    loaded = Model.load(Path(model or settings.model), settings.device)
    collect_seldom()
    return loaded


def plain(text: str) -> str:
    """Anyone who can write to a topic chooses its text, so it may not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def warn(message: str) -> None:
    click.echo(f"deixis: {plain(message)}", err=True)


def print_lines(values: Iterable[object]) -> None:
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(values))
    sys.stdout.buffer.flush()


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
