"""JSON Schemas and an AsyncAPI document, made from the types that the worker decodes and encodes."""

from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from stream.core.events import PromptEvent, ScreenEvent, UtteranceEvent
from stream.core.forgetting import Forgetting
from stream.core.rollout import Plan
from stream.core.routing import IntentEvent, SlotEvent
from stream.kafka.topics import Topics
from stream.quality.records import Label, Sample, Tallied
from stream.settings import Settings

_TEXT = {"type": "string"}
_TRACED = {"type": "object", "properties": {"traceparent": _TEXT, "tracestate": _TEXT}}
_DEVICE_KEY = {"kafka": {"key": _TEXT | {"description": "The device's id"}}}

EVENTS: dict[str, type] = {
    "utterance": UtteranceEvent,
    "screen": ScreenEvent,
    "prompt": PromptEvent,
    "intent": IntentEvent,
    "slot": SlotEvent,
    "sample": Sample,
    "label": Label,
    "tally": Tallied,
    "rollout": Plan,
    "forgetting": Forgetting,
}


class _Channel(NamedTuple):
    address: str
    actions: str  # The worker's.
    routes: list[str] | None = None


def files(settings: Settings) -> dict[str, bytes]:
    """By name. The AsyncAPI document has this deployment's topics and routes."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    documents = {f"{name}.json": dialect | msgspec.json.schema(kind) for name, kind in EVENTS.items()}
    documents["asyncapi.json"] = _asyncapi(settings)
    return {name: msgspec.json.format(msgspec.json.encode(each)) + b"\n" for name, each in documents.items()}


def _channels(settings: Settings) -> dict[str, _Channel]:
    topics = Topics(settings, settings.load_routes())
    intents, slots = (
        settings.qualified(f"{t}.{{route}}") for t in (settings.intents_topic, settings.slots_topic)
    )
    return {
        "utterance": _Channel(topics.utterances, "receive"),
        "screen": _Channel(topics.screens, "receive"),
        "prompt": _Channel(topics.prompts, "receive"),
        "intent": _Channel(intents, "send", list(topics.intents)),
        "slot": _Channel(slots, "send", list(topics.slots)),
        "dead-letter": _Channel(topics.dead_letters, "send"),
        "sample": _Channel(topics.samples, "send receive"),
        "label": _Channel(topics.labels, "receive"),
        "tally": _Channel(topics.tallies, "send receive"),
        "rollout": _Channel(topics.rollouts, "receive"),
        "forgetting": _Channel(topics.forgotten, "receive"),
    }


def _asyncapi(settings: Settings) -> dict[str, Any]:
    references, schemas = msgspec.json.schema_components(
        EVENTS.values(), ref_template="#/components/schemas/{name}"
    )
    messages: dict[str, dict[str, Any]] = {
        name: {"payload": reference} for name, reference in zip(EVENTS, references, strict=True)
    }
    messages["dead-letter"] = {
        "contentType": "application/octet-stream",
        "description": "A refused record's key, value and headers, and __connect.errors.* headers.",
    }
    for name in ("utterance", "screen", "prompt", "intent", "slot", "sample"):
        messages[name]["bindings"] = _DEVICE_KEY
    for name in ("utterance", "intent", "slot"):
        messages[name]["headers"] = _TRACED
    channels, operations = {}, {}
    for name, (address, actions, routes) in _channels(settings).items():
        channels[name] = {"address": address, "messages": {name: messages[name]}}
        if routes is not None:
            channels[name]["parameters"] = {"route": {"enum": routes} if routes else {}}
        for action in actions.split():
            operations[f"{action}-{name}"] = {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "deixis worker", "version": version("deixis")},
        "defaultContentType": "application/json",
        "servers": {"kafka": {"host": str(settings.brokers()[0]), "protocol": "kafka"}},
        "channels": channels,
        "operations": operations,
        "components": {"schemas": schemas},
    }
