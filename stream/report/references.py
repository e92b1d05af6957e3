"""A drift reference from the workers' tallies."""

from collections import defaultdict

from models import tally
from models.drift_reference import HOURS, Reference
from models.tally import Segment, Tally
from stream.archive import Archive
from stream.core.durations import HOUR
from stream.quality.records import Raw, Tallied


def of_traffic(archive: Archive, model: str, since: int, until: int) -> Reference:
    hours: dict[int, dict[Segment, Tally]] = defaultdict(dict)

    def add(tallied: Tallied, _: Raw) -> None:
        if tallied.model == model and since <= tallied.time <= until:
            tally.add_each(hours[tallied.time // HOUR % HOURS], tallied.segments)

    archive.require(Tallied)
    archive.each(Tallied, since, add)
    return Reference(model=model, source="traffic", hours=dict(hours))
