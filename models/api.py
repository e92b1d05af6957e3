"""Using a model from Python, with no Kafka, Redis or torch. Only the names here are promised to stay."""

import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import get_args

import msgspec

from models.backends.choice import Device
from models.bundle import STARTER
from models.errors import UserError
from models.examples import Query, in_dialogues
from models.schema import Prediction, Referent, Slot
from models.verification import load_verified

__all__ = ["Interpreter", "Prediction", "Referent", "Slot", "UserError"]


class Interpreter:
    """A loaded bundle. Threads may share one, and take turns."""

    def __init__(self, bundle: str | Path = STARTER, device: Device = "auto") -> None:
        if device not in get_args(Device):
            raise UserError(f"the device cannot be {device!r}: use auto, cpu or cuda")
        self._model, self._turn = load_verified(Path(bundle), device), threading.Lock()
        self.name = self._model.name

    def predict(self, text: str, **context: object) -> Prediction:
        """`context` has an example's fields: screen, prompt, earlier, alternatives, confidence and speech."""
        if unknown := context.keys() - Query.__struct_fields__:
            raise UserError(f"a request has no field {min(unknown)!r}")
        return self.predict_many([{"text": text, **context}])[0]

    def predict_many(self, examples: Iterable[Mapping[str, object]]) -> list[Prediction]:
        """As `deixis predict` answers the lines of a file. It is far quicker than one at a time."""
        try:
            queries = msgspec.json.decode(msgspec.json.encode(list(examples)), type=list[Query])
        except (msgspec.ValidationError, TypeError, UnicodeError, RecursionError) as error:
            raise UserError(f"cannot take that request: {error}") from None
        with self._turn:
            return self._model.predict_all(in_dialogues(queries))
