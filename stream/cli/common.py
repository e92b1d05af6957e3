"""What the commands share."""

import math
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from models.bundle import Bundle
from models.errors import UserError
from models.model import Model
from models.schema import Id
from stream.garbage import collect_seldom
from stream.settings import Settings, variable_of

model_option = click.option(
    "--model", metavar="DIR", help="A model bundle. [default: DEIXIS_MODEL, or the starter model]"
)
serving_option = click.option(
    "--model", metavar="DIR", help="A model bundle. [default: with Kafka, any rolled out; else DEIXIS_MODEL]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, with figures from 0 to 1.")


class Number(click.FloatRange):
    """Click lets NaN pass any range."""

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        return self.fail("that is not a number", param, ctx) if math.isnan(number) else number


def device_ids(context: click.Context, parameter: click.Parameter, ids: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return msgspec.json.decode(msgspec.json.encode(ids), type=tuple[Id, ...])
    except msgspec.ValidationError, UnicodeError:
        raise click.BadParameter("a device's id is UTF-8 text of 1 to 256 characters") from None


def read_settings(**options: object) -> Settings:
    """Options that were given override the environment."""
    given = {variable_of(name): str(value) for name, value in options.items() if value}
    return Settings.from_environment({**os.environ, **given})


def serving_settings(model: str | None, is_live: bool) -> Settings:
    """With the model that was given; or else, for a command that uses Kafka, the one that was rolled out."""
    settings = read_settings(model=model)
    if model or not is_live:
        return settings
    from stream.kafka.commands import run
    from stream.kafka.orders import read_plan

    if not (release := run(read_plan(settings)).serving):
        return settings
    for candidate in (settings.serving(release), settings):  # DEIXIS_MODEL may be a copy of it.
        with suppress(UserError):
            if load_bundle(candidate).name == release.name:
                return candidate
    raise UserError(
        plain(f"the workers serve {release.name}, which is not in {release.folder} here: give --model DIR")
    )


def load_bundle(settings: Settings) -> Bundle:
    return Bundle.load(Path(settings.model))


def load_model(settings: Settings) -> Model:
    loaded = Model.load(Path(settings.model), settings.device)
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
