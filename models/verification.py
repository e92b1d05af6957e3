"""Loading a bundle so that a bad one is refused before it answers anybody."""

import time
from pathlib import Path

from models.backends.choice import Device
from models.bundle import Bundle
from models.errors import UserError
from models.examples import Query
from models.model import Model
from models.schema import Alternative, Item, Prompt, Turn


def load_verified(folder: Path, device: Device, name: str | None = None, rest: float = 0.0) -> Model:
    """It has answered requests of every kind, which also warms it up.

    `name` is the one that is expected. It leaves the processor to others for `rest` seconds after each stage.
    """
    try:
        bundle = Bundle.load(folder)
        if name and bundle.name != name:
            raise UserError(
                f"{folder} now holds {bundle.name}, not {name}: put that back, or deploy this one"
            )
        time.sleep(rest)
        model = Model.open(bundle, device)
        time.sleep(rest)
        requests = _requests(model)
        answers = [*model.predict(requests), *model.predict(requests[:1])]
    except UserError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        raise UserError(
            f"the model bundle {folder} does not run ({type(error).__name__}): train it again"
        ) from None
    confidences = [each for a in answers for each in (a.confidence, *(slot.confidence for slot in a.slots))]
    if not all(0 <= confidence <= 1 for confidence in confidences):
        raise UserError(f"the model bundle {folder} gives confidences that are not numbers: train it again")
    time.sleep(rest)
    return model


def _requests(model: Model) -> list[Query]:
    spec, prompt = model.spec, Prompt("Which one?")
    screen = tuple(
        Item(str(n), kind, f"title {n}") for n, kind in enumerate(spec.item_types[:8] or ["Thing"])
    )
    texts = ["play the second one", "title 0", "yes", " ".join(spec.words[-30:])]
    return [
        query
        for text in texts
        for query in (
            Query(text),
            Query(text, screen, confidence=0.5, alternatives=(Alternative("no", 0.4),)),
            Query(text, screen, prompt, earlier=(Turn("show me some", prompt),)),
        )
    ]
