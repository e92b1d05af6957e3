"""Every departure from Faust 0.15.6's defaults, and the reason for it.

Faust runs the agents, their channels, the timer, the web server and the process. Its Kafka driver is
switched off, because it acknowledges records whose agent failed, commits past holes, only logs a failed
delivery, and makes four tasks a record. `source` and `sink` use aiokafka directly instead.
"""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from signal import SIGTERM, Signals, raise_signal
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.cli.worker import worker as WorkerCommand
from faust.types import AgentT

from models.errors import UserError
from stream.settings import Settings
from stream.worker.log import configure, describe_failure, json_formatter
from stream.worker.pipeline import Pipeline

log = logging.getLogger("deixis.worker")

_STOP_WITHIN = 4.5  # Seconds.


def _exit_soon() -> None:
    """Faust's shutdown waits for every task and Python's for every thread, even one that hangs."""
    timer = threading.Timer(_STOP_WITHIN, os._exit, [1])
    timer.daemon = True
    timer.start()


def last_word(why: object) -> SystemExit:
    """One line, in the log's format even if the settings could not be read."""
    if os.environ.get("DEIXIS_LOG_FORMAT", "").strip() != "json":
        return SystemExit(f"deixis: {why}")
    return SystemExit(
        json_formatter().format(log.makeRecord(log.name, logging.CRITICAL, "", 0, why, (), None))
    )


class _Worker(faust.Worker):
    async def on_first_start(self) -> None:
        self.spinner = None  # It writes terminal codes into log files.
        await super().on_first_start()  # Sets up logging.
        assert isinstance(self.app, App)
        self.quiet |= self.app.logs_json
        configure(self.app.logs_json)

    async def start(self) -> None:
        try:
            await super().start()
        except (UserError, OSError) as error:  # Such as a port in use. Faust would add tracebacks.
            raise last_word(error) from None

    def stop_and_shutdown(self) -> None:
        try:
            super().stop_and_shutdown()
        except Exception as error:  # Faust raises a crash again, and Python would print its message.
            raise last_word(f"the worker {describe_failure(error)}") from None
        if isinstance(self.app, App) and self.app.failure:
            raise last_word(self.app.failure)

    def _schedule_shutdown(self, signal: Signals) -> None:
        _exit_soon()
        super()._schedule_shutdown(signal)


class _WithoutKafka(BootStrategy):
    enable_kafka = False


class App(faust.App):
    BootStrategy = _WithoutKafka

    def __init__(self, settings: Settings) -> None:
        super().__init__(
            settings.group,
            broker=[f"kafka://{server}" for server in settings.brokers()],
            Worker=_Worker,
            env_prefix="DEIXIS_FAUST_",  # Or a stray BROKER_URL, meant for something else, would win.
            web_bind="127.0.0.1",
            web_router_enabled=False,
            web_tables_enabled=False,
            web_graph_enabled=False,
            web_stats_enabled=False,
            worker_redirect_stdouts=False,
        )
        self.logs_json = settings.log_format == "json"
        if self.logs_json:  # Faust prints its banner whatever the log's format.
            WorkerCommand.on_worker_created = lambda self, worker: None  # type: ignore[method-assign]
        self.pipeline = Pipeline(settings)
        self.failure: UserError | None = None

    async def on_first_start(self) -> None:
        """Replaces making a data folder, which only tables need."""
        await self.pipeline.open()
        self.flow_control.resume()  # Channels stay shut until Faust's own consumer is assigned.

    async def _on_agent_error(self, agent: AgentT[Any], exc: BaseException) -> None:
        """Stops the worker. Faust would restart the agent, without the batch that it held."""
        self.pipeline.abandon()
        _exit_soon()
        await self.crash(exc)

    @contextmanager
    def stopping_on_failure(self) -> Iterator[None]:
        """A failure that an operator can mend ends the worker with one message, and no traceback."""
        try:
            yield
        except UserError as error:
            self.pipeline.abandon()
            if not self.failure:
                log.error("stopping: %s", error)
                self.failure = error
                raise_signal(SIGTERM)
