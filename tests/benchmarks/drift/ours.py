"""deixis's tallies and detector, looked at once a minute, with the wait that its alerts have."""

import copy
from collections import Counter, defaultdict
from itertools import compress

from models import tally
from models.drift_reference import HOURS, Reference
from stream.core.durations import DAY, MINUTE
from stream.quality.drift import Detector
from stream.quality.sampling import MOST_RERUNS
from stream.quality.timeline import Timeline

_WAIT, _KEEP_FIRING = 2, 15  # Minutes: `for` and `keep_firing_for`.


class Watcher:
    def __init__(self, world, reference):
        self._world, self._timeline = world, Timeline(DAY)
        hours = defaultdict(dict)
        for minute, kinds in reference.each_minute():
            tally.add_each(hours[minute // 60 % HOURS], self._tallies(kinds))
        self._detector = Detector(Reference(model=world.model.name, source="traffic", hours=dict(hours)))

    def fork(self):
        twin = copy.copy(self)
        twin._timeline = copy.deepcopy(self._timeline)
        return twin

    def count(self, stretch):
        for minute, kinds in stretch.each_minute():
            self._add(minute, kinds)

    def alerts(self, stretch):
        """As each begins: how many requests there have been, and what it names."""
        requests, streaks, firing_until = 0, Counter(), {}
        for minute, kinds in stretch.each_minute():
            self._add(minute, kinds)
            requests += len(kinds)
            drifts = self._detector.drifts(self._timeline, minute * MINUTE)
            moved = {(drift.segment, drift.feature): drift.moved[0].trait for drift in drifts if drift.moved}
            streaks = Counter({key: streaks[key] + 1 for key in moved})
            for key, trait in moved.items():
                is_firing = firing_until.get(key, -1) >= minute
                if not is_firing and streaks[key] > _WAIT:
                    yield requests, (*key, trait)
                if is_firing or streaks[key] > _WAIT:
                    firing_until[key] = minute + _KEEP_FIRING

    def _add(self, minute, kinds):
        self._timeline.add(self._world.model.name, minute * MINUTE, self._tallies(kinds))

    def _tallies(self, kinds):
        world, kinds, tallies = self._world, kinds.tolist(), {}
        for segment, mask in tally.by_segment([world.requests[kind] for kind in kinds]).items():
            own = list(compress(kinds, mask))
            answers = [world.answers[kind] for kind in own]
            tallies[segment] = tally.count(world.model, [world.requests[kind] for kind in own], answers)
            if segment == "contextual":
                without = [world.without_context[kind] for kind in own[:MOST_RERUNS]]
                tallies[segment] |= tally.context_effect(answers[:MOST_RERUNS], without)
        return tallies
