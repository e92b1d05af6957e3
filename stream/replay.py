"""The worker's join and inference over files, as if every line had just been sent to Kafka."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from models.jsonl import in_chunks, read_lines
from models.model import Model
from stream.core import events, history
from stream.core.dialogue import Lane, Unbroken
from stream.core.events import BadRecord, Change, Feed, Utterance
from stream.core.history import History
from stream.core.join import Found, Joined, Lookup, PromptLookup, ScreenLookup
from stream.core.routing import IntentEvent, Router
from stream.core.turns import Turns
from stream.settings import Settings

Refuse = Callable[[str], None]  # Takes the place of the dead-letter topic.


def read_histories(feed: Feed, path: str, now_ms: int, refuse: Refuse) -> dict[str, History]:
    return histories(_read_changes(feed, path, now_ms, refuse))


def _read_changes(feed: Feed, path: str, now_ms: int, refuse: Refuse) -> Iterator[Change]:
    for number, line in read_lines(path):
        try:
            yield events.decode_change(feed, line, number, now_ms)
        except BadRecord as error:
            refuse(f"{path}, line {number}: {error}")
            if unreadable := events.unreadable_change(None, line, number, now_ms):
                yield unreadable


def histories(changes: Iterable[Change]) -> dict[str, History]:
    entries: dict[str, list[bytes]] = defaultdict(list)
    for change in changes:
        entries[change.device_id].append(history.entry(change.timestamp, change.offset, change.event))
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
    screens: Mapping[str, History],
    prompts: Mapping[str, History],
    model: Model,
    settings: Settings,
) -> Iterator[list[IntentEvent]]:
    router = Router(settings.load_routes(), model.name, model.spec)
    for requests in join(utterances, screens, prompts, model.spec.turns, settings):
        yield router.intent_events(requests, model.predict(requests))


def join(
    utterances: Iterator[Utterance],
    screens: Mapping[str, History],
    prompts: Mapping[str, History],
    model_turns: int,
    settings: Settings,
) -> Iterator[list[Joined]]:
    dialogues, nothing = settings.dialogues(model_turns), History([])
    turns: dict[str, Turns] = defaultdict(lambda: Turns([]))

    def as_of(lookup: Lookup[Found], histories: Mapping[str, History], utterance: Utterance) -> Found:
        found = lookup.find(utterance, histories.get(utterance.device_id, nothing), widest=True)
        assert found, "a whole history settles every time"
        return found

    def in_dialogue(request: Joined) -> Joined:
        asked, own = as_of(PromptLookup(), prompts, request.utterance), turns[request.utterance.device_id]
        placed = dialogues.place(request, asked, Lane(0, Unbroken()), own, widest=True)
        assert placed
        request, turn = placed
        if turn:
            own.add(turn)
        return request

    for chunk in in_chunks(utterances):
        lookup = ScreenLookup(1000 * settings.screen_max_age_s)
        requests = [as_of(lookup, screens, utterance) for utterance in chunk]
        yield list(map(in_dialogue, requests)) if prompts or model_turns > 1 else requests
