"""`make stack`."""

import math
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from deploy.local.servers import wait_for
from deploy.local.stack import Stack, say
from models.errors import UserError
from stream.process import unset_settings

TRAFFIC_SECONDS = 1800
_STOPS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def _ignore_stops() -> None:
    """A further Ctrl-C must not cut the stopping short, and leave a server behind."""
    for number in _STOPS:
        signal.signal(number, signal.SIG_IGN)


def _stop(*_: object) -> None:
    _ignore_stops()
    raise KeyboardInterrupt


def _run(folder: Path, seconds: int | None) -> None:
    foreign = unset_settings()
    with Stack(folder) as stack:
        try:
            say("Logs", f"{folder}, removed at the end with all the data")
            stack.start(seconds or TRAFFIC_SECONDS)
            click.echo("\nTo use `deixis` on it, in another shell:")
            if foreign:
                click.echo(f"  unset {' '.join(foreign)}")
            for name, value in stack.addresses.items():
                click.echo(f"  export {name}={value}")
            click.echo("\nCtrl-C stops it.")
            wait_for(stack.check, seconds or math.inf)
        finally:
            _ignore_stops()


@click.command()
@click.option("--seconds", type=click.IntRange(1), metavar="N", help="Stop after this much traffic.")
def main(seconds: int | None) -> None:
    """Run Kafka, Redis, two workers, simulated traffic, Prometheus and Grafana on loopback."""
    for number in _STOPS:
        signal.signal(number, _stop)
    try:
        with tempfile.TemporaryDirectory(prefix="deixis-stack-") as folder, suppress(KeyboardInterrupt):
            _run(Path(folder), seconds)
    except UserError as error:
        sys.exit(f"deixis: {error}")
    click.echo("Stopped.")


if __name__ == "__main__":
    main()
