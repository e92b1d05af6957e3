"""The worker's log, as text or JSON. At no level does it hold what anybody said, or a secret."""

import logging
from pathlib import Path
from traceback import extract_tb, format_tb

from aiokafka.errors import KafkaError
from pythonjsonlogger.json import JsonFormatter

from models.errors import UserError

_REPEAT_AFTER = 5.0
_SAFE_TO_QUOTE = UserError, KafkaError, OSError


def describe_failure(error: BaseException) -> str:
    """Without its own message, which might quote the user."""
    places = [f" in {Path(file).name}, line {line}" for file, line, *_ in extract_tb(error.__traceback__)]
    return f"raised {type(error).__name__}{''.join(places[-1:])}"


def json_formatter() -> logging.Formatter:
    names = {"levelname": "level", "name": "logger", "exc_info": "traceback"}
    return JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")


def configure(as_json: bool) -> None:
    """For once Faust has made the handlers."""
    if logging.root.level == logging.WARNING:  # Faust's default would hide which model is served, and where.
        logging.getLogger("deixis").setLevel(logging.INFO)
        for handler in logging.root.handlers:
            handler.setLevel(logging.INFO)
    for handler in logging.root.handlers:
        handler.addFilter(_Unrepeated())
        handler.addFilter(_without_quotations)
        if as_json:
            handler.setFormatter(json_formatter())
    logging.captureWarnings(True)
    for name in ("aiokafka", "redis"):  # At DEBUG these log whole requests and replies, passwords too.
        library = logging.getLogger(name)
        library.setLevel(max(logging.INFO, library.getEffectiveLevel()))


def _without_quotations(record: logging.LogRecord) -> bool:
    """An unforeseen error keeps its type and its traceback, and loses its message."""
    if isinstance(record.args, tuple) and not record.name.startswith("deixis"):
        record.args = tuple(type(arg).__name__ if _may_quote(arg) else arg for arg in record.args)
    if record.exc_info and _may_quote(error := record.exc_info[1]):
        record.exc_text = "".join([*format_tb(record.exc_info[2]), type(error).__name__])
        record.exc_info = None
    if record.name == "asyncio":  # Its later lines show a task with its error's message.
        record.msg = str(record.msg).partition("\n")[0].partition("(")[0]
    return True


def _may_quote(value: object) -> bool:
    return isinstance(value, BaseException) and not isinstance(value, _SAFE_TO_QUOTE)


class _Unrepeated(logging.Filter):
    """While a broker is away or a model fails, the same few lines come hundreds of times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._logged: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        is_noisy = record.name.startswith(("aiokafka", "mode.timers", "deixis.trial"))
        if is_noisy and record.levelno >= logging.WARNING:
            place = record.pathname, record.lineno
            if abs(record.created - self._logged.get(place, 0)) < _REPEAT_AFTER:
                return False
            self._logged[place] = record.created
        return True
