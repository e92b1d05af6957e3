"""The worker's join and inference over files, as if every line had just been sent to Kafka."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from models.jsonl import in_chunks, read_lines
from models.model import Model
from stream.core import events, history
from stream.core.events import BadRecord, Utterance
from stream.core.history import History, Lookup
from stream.core.routing import IntentEvent, Router

Refuse = Callable[[str], None]  # Takes the place of the dead-letter topic.


def read_histories(path: str, now_ms: int, refuse: Refuse) -> dict[str, History]:
    entries: dict[str, list[bytes]] = defaultdict(list)
    for number, line in read_lines(path):
        try:
            change = events.decode_screen(line, number, now_ms)
        except BadRecord as error:
            refuse(f"{path}, line {number}: {error}")
            if not (unreadable := events.unreadable_screen(None, line, number, now_ms)):
                continue
            change = unreadable
        entries[change.device_id].append(history.entry(change))
    return {device: History(sorted(found)) for device, found in entries.items()}


def read_utterances(path: str, now_ms: int, refuse: Refuse) -> Iterator[Utterance]:
    for number, line in read_lines(path):
        try:
            if utterance := events.decode_utterance(line, number, now_ms):
                yield utterance
        except BadRecord as error:
            refuse(f"{path}, line {number}: {error}")


def replay(
    utterances: Iterator[Utterance],
    histories: Mapping[str, History],
    model: Model,
    router: Router,
    max_age_ms: int,
) -> Iterator[list[IntentEvent]]:
    nothing = History([])
    for chunk in in_chunks(utterances):
        lookup = Lookup(max_age_ms)
        joins = (lookup.join(u, histories.get(u.device_id, nothing), widest=True) for u in chunk)
        requests = [joined for joined in joins if joined]  # A whole history settles every one.
        yield router.intent_events(requests, model.predict(requests))
