"""What the peers share: deixis's own model and routes, so that only the engines differ."""

import os
from pathlib import Path

import msgspec

from models.model import Model
from models.schema import Items
from stream.core.events import Utterance
from stream.core.join import Context, Joined
from stream.core.routing import Router
from stream.kafka.topics import Topics
from stream.settings import Settings

settings = Settings.from_environment(os.environ)
topics = Topics(settings, settings.load_routes())
_model = Model.load(Path(settings.model), "cpu")
_router = Router(settings.load_routes(), _model.name, _model.spec)


def answer(pairs):
    """From utterances with their screens, as dicts, to each answer's topic, key and value."""
    requests = [_request(*pair) for pair in pairs]
    for event in _router.intent_events(requests, _model.predict(requests)):
        yield topics.intents[event.route], event.device_id.encode(), msgspec.json.encode(event)


def _request(said, shown):
    utterance = Utterance(
        said["utterance_id"], said["device_id"], said["timestamp"], said["text"], None, 0, 0
    )
    if not shown:
        return Joined(utterance, said["text"], Context("none", None))
    items = msgspec.convert(shown["items"], Items)
    return Joined(utterance, said["text"], Context("joined", shown["screen_id"]), items)
