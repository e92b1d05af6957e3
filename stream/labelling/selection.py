"""Which samples to hand out, and labelled samples as examples."""

import heapq
from collections.abc import Callable
from contextlib import closing

import msgspec
from msgspec import UNSET, UnsetType

from models.examples import Example
from stream.archive import Archive
from stream.core.durations import HOUR
from stream.quality.books import Books
from stream.quality.ledger import Verdict, digest, key_of
from stream.quality.records import Label, Raw, Sample


def unlabelled(archive: Archive, since: int, until: int, most: int) -> list[Sample]:
    """A random choice in a random order, so that however many get labelled, they stand for the rest.

    It is the same each time: until those that were handed out have labels, they come again.
    """
    chosen: list[tuple[bytes, Sample]] = []

    def consider(sample: Sample, verdict: Verdict | None) -> None:
        if not verdict:
            (heapq.heappush if len(chosen) < most else heapq.heappushpop)(chosen, (key_of(sample), sample))

    _each_sample(archive, since, until, consider)
    return [sample for _, sample in sorted(chosen, reverse=True)]


def each_example(
    archive: Archive, since: int, until: int, take: Callable[[dict[str, object]], object]
) -> None:
    """A label that does not fit its sample is refused."""

    def convert(sample: Sample, verdict: Verdict | None) -> None:
        try:
            if verdict:
                take(msgspec.to_builtins(_example(sample, verdict)) | {"device_id": sample.device_id})
        except ValueError as error:
            archive.refuse(f"the label of utterance {sample.utterance_id!r}: {error}")

    _each_sample(archive, since, until, convert)


def _each_sample(
    archive: Archive, since: int, until: int, take: Callable[[Sample, Verdict | None], None]
) -> None:
    with closing((books := Books(HOUR)).ledger) as ledger:

        def once(sample: Sample, _: Raw) -> None:
            if since <= sample.predicted_at <= until and ledger.add_samples([sample]):
                take(sample, ledger.verdict(sample))

        archive.read([Label], since, books.add)
        archive.each(Sample, since, once)


def _example(sample: Sample, verdict: Verdict) -> Example:
    ids: dict[object, str | UnsetType | None] = {None: None, UNSET: UNSET}
    ids |= {digest(item.id): item.id for item in sample.screen}
    if verdict.referent not in ids:
        raise ValueError("its referent was not on the screen")
    return Example(
        sample.text,
        sample.screen or None,
        sample.prompt,
        earlier=tuple(sample.earlier) or None,
        confidence=sample.confidence,
        alternatives=tuple(sample.alternatives or ()) or None,
        speech=sample.speech,
        intent=verdict.intent,
        slots=verdict.slots,
        referent=ids[verdict.referent],
        id=sample.utterance_id,
        inclusion_probability=sample.inclusion_probability,
    )
