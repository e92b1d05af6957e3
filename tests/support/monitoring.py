"""Samples and labels, as the worker and a labeller would write them."""

import msgspec
from msgspec import UNSET

from models.schema import Prediction, Slot
from stream.core.events import decode_change, decode_utterance
from stream.core.join import Context
from stream.offline import replay
from stream.quality.records import Label, Raw, Sample
from stream.settings import Settings
from stream.simulation.devices import Devices
from tests.support.events import T0


def sample(utterance_id, text="play dune", intent="Play", slots=(), referent=None, **more):
    """Each slot is a label, a start and an end."""
    slots = tuple(Slot(label, text[start:end], start, end, 0.9) for label, start, end in slots)
    fields = {
        "device_id": "d1",
        "timestamp": T0,
        "context": Context("none", None),
        "segment": "contextual" if more.get("screen") else "non_contextual",
        "model": "m-1",
        "predicted_at": T0,
        "inclusion_probability": 1.0,
    }
    prediction = Prediction(intent, 0.9, slots, referent)
    return Sample(utterance_id=utterance_id, text=text, prediction=prediction, **fields | more)


def label(utterance_id, intent="Play", slots=UNSET, **more):
    return Label(utterance_id=utterance_id, intent=intent, slots=slots, **{"device_id": "d1"} | more)


def add(books, *records, time=T0):
    """In this order, as from the topics."""
    for place, record in enumerate(records):
        assert not books.add(type(record), [Raw(msgspec.json.encode(record), time, place)])


def write_records(path, records):
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))
    return path


def joined_traffic(model, count, seed):
    """Generated requests with their context, and each one's label."""
    devices = Devices(seed, f"s{seed}")
    exchanges = [devices.exchange(T0 + n, ()) for n in range(count)]
    screens, prompts = (
        replay.histories(decode_change(feed, event, n, T0) for n, event in enumerate(events) if event)
        for feed, events in (
            ("screens", [e.screen for e in exchanges]),
            ("prompts", [e.prompt for e in exchanges]),
        )
    )
    said = (decode_utterance(exchange.utterance, n, T0) for n, exchange in enumerate(exchanges))
    chunks = replay.join(said, screens, prompts, model.spec.turns, Settings())
    return [request for chunk in chunks for request in chunk], [exchange.label for exchange in exchanges]
