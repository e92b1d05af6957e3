"""Whether the answers that were timed are right."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from msgspec import Struct

from models.model import Model
from models.schema import Referent, Slot, spans
from stream.bench.traffic import Trace
from stream.core.events import Feed, Utterance, decode_change, decode_utterance
from stream.core.join import Context, Joined
from stream.core.routing import IntentEvent
from stream.offline import replay
from stream.offline.scratch import Histories
from stream.settings import Settings


class Answer(Struct, gc=False):
    """The part of an intent event that is checked."""

    utterance_id: str
    timestamp: int
    intent: str
    slots: list[Slot]
    referent: Referent | None
    context: Context


class Faults(Struct, frozen=True):
    """Counts of utterances."""

    lost: int = 0
    wrong_screen: int = 0  # Or none, with no word that it was in doubt.
    degraded: int = 0
    unlike_replay: int = 0  # With the right screen, and yet another intent, slots or referent.


def joined(trace: Trace, model: Model, settings: Settings) -> Iterator[list[Joined]]:
    return replay.join(*_inputs(trace), model.spec.turns, settings)


def replayed(trace: Trace, model: Model, settings: Settings) -> Iterator[IntentEvent]:
    return chain.from_iterable(replay.replay(*_inputs(trace), model, settings))


def _inputs(trace: Trace) -> tuple[Iterator[Utterance], Histories, Histories]:
    def histories(feed: Feed) -> Histories:
        return replay.histories(decode_change(feed, e.value, n, 0) for n, e in enumerate(trace.of(feed)))

    said = (decode_utterance(event.value, n, event.sent_at) for n, event in enumerate(trace.of("utterances")))
    return filter(None, said), histories("screens"), histories("prompts")


def gists(answers: Iterable[Answer | IntentEvent]) -> dict[str, int]:
    return {answer.utterance_id: _gist(answer) for answer in answers}


def check(trace: Trace, answers: Iterable[Answer | IntentEvent], expected: Mapping[str, int]) -> Faults:
    """`expected` is the `gists` of a replay. Every repeat of an answer is checked too."""
    answered, wrong, degraded, unlike = set(), set(), set(), set()
    for answer in answers:
        answered.add(utterance := answer.utterance_id)
        if answer.context.status == "degraded" or answer.context.dialogue:
            degraded.add(utterance)
        elif answer.context.screen_id != trace.screens[utterance]:
            wrong.add(utterance)
        elif _gist(answer) != expected[utterance]:
            unlike.add(utterance)
    return Faults(len(trace.screens) - len(answered), len(wrong), len(degraded), len(unlike))


def _gist(answer: Answer | IntentEvent) -> int:
    return hash((answer.intent, answer.referent, *spans(answer.slots)))
