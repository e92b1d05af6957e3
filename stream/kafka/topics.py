"""The topics' names, and how each is to be made."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from models.errors import UserError
from stream.core.durations import DAY
from stream.core.events import Feed
from stream.core.routing import Route
from stream.quality.records import Kind, Label, Sample, Tallied
from stream.settings import Settings

_LARGEST = 16 << 20  # More than the inputs allow by default, since headers or context are added.


class Layout(NamedTuple):
    partitions: int
    configs: dict[str, str]


class Topics:
    def __init__(self, settings: Settings, routes: Mapping[str, Route]) -> None:
        name, self._settings = settings.qualified, settings
        self.utterances, self.screens = name(settings.utterances_topic), name(settings.screens_topic)
        self.prompts = name(settings.prompts_topic)
        self.feeds: dict[str, Feed] = {self.screens: "screens", self.prompts: "prompts"}
        self.inputs = [self.utterances, self.screens, self.prompts]
        self.dead_letters = name(settings.dead_letters_topic)
        self.intents = {route: name(f"{settings.intents_topic}.{route}") for route in routes}
        self.slots = {
            route: name(f"{settings.slots_topic}.{route}") for route in routes if routes[route].slot_events
        }
        self.used = [*self.inputs, self.dead_letters, *self.intents.values(), *self.slots.values()]
        self.samples, self.labels = name(settings.samples_topic), name(settings.labels_topic)
        self.tallies = name(settings.tallies_topic)
        self.monitoring: dict[str, Kind] = {self.labels: Label, self.samples: Sample, self.tallies: Tallied}
        self.rollouts, self.forgotten = name(settings.rollouts_topic), name(settings.forgotten_topic)
        # Answers need only `used`.
        self.every = [*self.used, self.labels, self.samples, self.tallies, self.rollouts, self.forgotten]
        (commonest, times), *_ = Counter(self.every).most_common(1)
        if times > 1:
            raise UserError(f"two topics are both named {commonest}: change one's DEIXIS_..._TOPIC")

    def layout(self, topic: str) -> Layout:
        settings = self._settings
        if topic == self.rollouts:
            return Layout(1, {"cleanup.policy": "compact"})
        days = settings.sample_retention_days if topic in self.monitoring else settings.retention_days
        if topic == self.forgotten:  # It has to outlast all that a replay could bring back.
            days = 2 * max(settings.retention_days, settings.sample_retention_days)
        retention = round(days * DAY)
        # Kafka deletes whole segments, so a record can outlive its retention by a segment's time.
        configs = {"cleanup.policy": "delete", "retention.ms": retention, "segment.ms": min(retention, DAY)}
        if topic in (self.dead_letters, self.samples):
            configs["max.message.bytes"] = _LARGEST
        partitions = 1 if topic == self.forgotten else settings.partitions
        return Layout(partitions, {name: str(value) for name, value in configs.items()})
