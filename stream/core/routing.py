"""Output events, and the route that each takes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from models.bundle import Spec
from models.errors import some_of
from models.schema import OUT_OF_SCOPE, Prediction, Referent, Slot
from stream.core.join import Context, Joined

FALLBACK = "fallback"
_ROUTE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Route(Struct, frozen=True, forbid_unknown_fields=True):
    intents: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    slot_events: bool = False

    def takes(self, intent: str) -> bool:
        return any(re.fullmatch(".*".join(map(re.escape, p.split("*"))), intent) for p in self.intents)


def parse_routes(toml: str) -> dict[str, Route]:
    """Raises ValueError, which names the mistake."""
    routes = {}
    for name, table in msgspec.toml.decode(toml).items():
        if not _ROUTE_NAME.fullmatch(name):
            raise ValueError(f"the route {name!r} cannot name a topic: use up to 64 letters, digits, - and _")
        try:
            routes[name] = msgspec.convert(table, Route)
        except msgspec.ValidationError as error:
            raise ValueError(f"route {name!r}: {error}") from None
    routes.setdefault(FALLBACK, Route())
    return routes


class IntentEvent(Struct, gc=False, omit_defaults=True):
    """The answer to one utterance. A repeat has the same `utterance_id`."""

    utterance_id: str
    device_id: str
    timestamp: int
    text: str
    intent: str
    confidence: float
    slots: Sequence[Slot]
    referent: Referent | None
    context: Context
    route: str
    model: str
    late: bool = False


class SlotEvent(Struct, gc=False, omit_defaults=True):
    """One slot of an answer, for a route that asks for them."""

    utterance_id: str
    device_id: str
    timestamp: int
    intent: str
    label: str
    value: str
    start: int
    end: int
    confidence: float
    route: str
    model: str
    late: bool = False


class Router:
    """A routing table applied to one model's intents."""

    def __init__(self, routes: Mapping[str, Route], model: str, spec: Spec) -> None:
        self._model, self._threshold = model, spec.threshold
        matched = {
            intent: next((name for name, route in routes.items() if route.takes(intent)), None)
            for intent in spec.intents
        }
        matched[OUT_OF_SCOPE] = FALLBACK
        self.unrouted = [intent for intent, route in matched.items() if not route]
        self._route_of = {intent: route or FALLBACK for intent, route in matched.items()}

    def advice(self) -> str | None:
        named = some_of(self.unrouted, 5)
        return f"no route in DEIXIS_ROUTES takes {named}, so fallback does" if self.unrouted else None

    def intent_events(
        self, requests: Sequence[Joined], predictions: Sequence[Prediction]
    ) -> list[IntentEvent]:
        return [
            IntentEvent(
                request.utterance.utterance_id,
                request.utterance.device_id,
                request.utterance.timestamp,
                request.text,
                prediction.intent,
                prediction.confidence,
                prediction.slots,
                prediction.referent,
                request.context,
                self._route_of[prediction.intent] if prediction.confidence >= self._threshold else FALLBACK,
                self._model,
            )
            for request, prediction in zip(requests, predictions, strict=True)
        ]


def slot_events(event: IntentEvent) -> Iterator[SlotEvent]:
    for slot in event.slots:
        yield SlotEvent(
            utterance_id=event.utterance_id,
            device_id=event.device_id,
            timestamp=event.timestamp,
            intent=event.intent,
            route=event.route,
            model=event.model,
            **msgspec.structs.asdict(slot),
        )
