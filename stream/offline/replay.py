"""The worker's join and inference over files, as if every line had just been sent to Kafka."""

from collections.abc import Callable, Iterable, Iterator

from models.files import in_chunks, read_lines
from models.model import Model
from stream.core import events, history
from stream.core.copies import Copies
from stream.core.dialogue import Lane, Unbroken
from stream.core.events import BadRecord, Change, Feed, Utterance
from stream.core.join import NAMED_REACH, NOT_ASKED, Joined, Lookup, PromptLookup, ScreenLookup
from stream.core.routing import IntentEvent, Router
from stream.core.turns import Turns
from stream.offline.scratch import Histories
from stream.settings import Settings

_NEARBY = 8  # Screens on either side, among which one that is named usually is.
_TURN_BYTES = 32 << 20  # Of copies in memory.

Refuse = Callable[[str], None]  # Takes the place of the dead-letter topic.


def read_histories(feed: Feed, path: str | None, now_ms: int, refuse: Refuse) -> Histories:
    return histories(_read_changes(feed, path, now_ms, refuse) if path else ())


def _read_changes(feed: Feed, path: str, now_ms: int, refuse: Refuse) -> Iterator[Change]:
    for number, line in read_lines(path):
        try:
            yield events.decode_change(feed, line, number, now_ms)
        except BadRecord as error:
            refuse(f"{path}, line {number}: {error}")
            if unreadable := events.unreadable_change(None, line, number, now_ms):
                yield unreadable


def histories(changes: Iterable[Change]) -> Histories:
    return Histories((c.device_id, history.entry(c.timestamp, c.offset, c.event)) for c in changes)


def read_utterances(path: str, now_ms: int, refuse: Refuse) -> Iterator[Utterance]:
    for number, line in read_lines(path):
        try:
            if utterance := events.decode_utterance(line, number, now_ms):
                yield utterance
        except BadRecord as error:
            refuse(f"{path}, line {number}: {error}")


def replay(
    utterances: Iterator[Utterance],
    screens: Histories,
    prompts: Histories,
    model: Model,
    settings: Settings,
) -> Iterator[list[IntentEvent]]:
    router = Router(settings.load_routes(), model.name, model.spec)
    for requests in join(utterances, screens, prompts, model.spec.turns, settings):
        yield router.intent_events(requests, model.predict(requests))


def join(
    utterances: Iterator[Utterance],
    screens: Histories,
    prompts: Histories,
    model_turns: int,
    settings: Settings,
) -> Iterator[list[Joined]]:
    dialogues, lane = settings.dialogues(model_turns), Lane(0, Unbroken())
    turns, copies = Histories(), Copies[Turns](_TURN_BYTES, dialogues.wanted + 1)

    def in_dialogue(request: Joined) -> Joined:
        said, device = request.utterance, request.utterance.device_id
        asked = NOT_ASKED if prompts.began_empty else _as_of(PromptLookup(), prompts, said)
        known = copies.get(device)
        placed = known and dialogues.place(request, asked, lane, known, widest=False)
        for reach in (dialogues.wanted + 1, NAMED_REACH):
            if not placed:
                copies.put(device, known := Turns.of(turns.around(device, said.timestamp, reach)))
                placed = dialogues.place(request, asked, lane, known, widest=reach == NAMED_REACH)
        assert placed, "the widest stretch settles it"
        request, turn = placed
        if turn:
            turns.add(device, turn.entry())
            copies.add(device, turn)
        return request

    for chunk in in_chunks(utterances):
        lookup = ScreenLookup(1000 * settings.screen_max_age_s)
        requests = [_as_of(lookup, screens, utterance) for utterance in chunk]
        yield requests if prompts.began_empty and model_turns == 1 else list(map(in_dialogue, requests))


def _as_of[Found](lookup: Lookup[Found], entries: Histories, said: Utterance) -> Found:
    found = lookup.find(said, entries.latest(said.device_id, said.timestamp), False)
    for reach in (_NEARBY, NAMED_REACH + 1):
        found = found or lookup.find(
            said, entries.around(said.device_id, said.timestamp, reach), reach > _NEARBY
        )
    assert found, "the widest stretch settles it"
    return found
