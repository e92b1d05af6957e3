"""`predict` and `replay` answer the same when what they look up is no longer in memory."""

import json
import random

import pytest

from models.errors import UserError
from models.examples import Query, in_dialogues
from models.schema import Prompt
from stream.core.events import decode_change, decode_utterance
from stream.offline import replay, scratch
from stream.settings import Settings
from tests.support.events import T0, prompt, screen, utterance


def joined(utterances, screens=(), prompts=(), turns=1):
    def histories(feed, events):
        return replay.histories(
            decode_change(feed, json.dumps(e).encode(), n, T0) for n, e in enumerate(events)
        )

    said = (decode_utterance(json.dumps(event).encode(), n, T0) for n, event in enumerate(utterances))
    chunks = replay.join(
        said, histories("screens", screens), histories("prompts", prompts), turns, Settings()
    )
    return [request for chunk in chunks for request in chunk]


def test_screens_in_any_order_are_found_by_time_and_by_name():
    screens = [screen(f"s{n}", 10 * n, device=device) for n in range(400) for device in ("d", "d\0", "é")]
    random.Random(0).shuffle(screens)
    screens.append(screen("later in the file", 1000, device="d"))
    asked = [utterance("u", at, device="d") for at in (-1, 0, 999, 1000, 5000)]
    asked += [utterance("u", 2000, device="d", screen_id=f"s{n}") for n in (200, 80, 328, 0, 329)]
    found = [request.context.screen_id or request.context.status for request in joined(asked, screens)]
    assert found == [
        "none",
        "s0",
        "s99",
        "later in the file",
        "s399",
        "s200",
        "s80",
        "s328",
        *["degraded"] * 2,
    ]


@pytest.mark.parametrize("budget", [0, 5000, 1 << 20])
def test_a_replayed_turn_has_those_before_it_in_time_and_in_the_file(budget, monkeypatch):
    monkeypatch.setattr(replay, "_TURN_BYTES", budget)
    times = random.Random(0).sample(range(10, 3000, 10), 120)
    said = [utterance(f"u{n}", at, str(at), f"d{n % 3}") for n, at in enumerate(times)]
    for n, request in enumerate(joined(said, prompts=[prompt(0, device="d0")], turns=4)):
        earlier = sorted(at for at in times[n % 3 : n : 3] if at < times[n])
        assert [int(turn.text) for turn in request.earlier] == earlier[-3:]
        assert bool(request.prompt) == (n % 3 == 0 and not earlier)
        assert not request.context.dialogue


def test_a_dialogue_goes_on_after_more_others_than_memory_holds(monkeypatch):
    monkeypatch.setattr(scratch, "_RECENT_DIALOGUES", 2)
    dice, names = random.Random(0), [1, "1", "a", 10**30, "", None]
    lines = [Query(str(n), prompt=Prompt(f"p{n}"), dialogue=dice.choice(names)) for n in range(200)]
    kept = scratch.DialogueTurns()
    assert list(in_dialogues(lines, 4, kept)) == list(in_dialogues(lines, 4))
    assert len(kept) <= 2


def test_a_full_disk_is_named():
    entries = scratch.Histories()
    entries._database.execute("PRAGMA max_page_count = 5")
    with pytest.raises(UserError, match=r"full.*TMPDIR"), scratch.needing_room():
        entries.add("d", bytes(100_000))


@pytest.mark.parametrize("turns", [1, 10])
def test_a_repeat_is_known_among_many_turns_of_the_same_time(turns):
    said = [utterance(f"u{n}", 5) for n in (*range(20), 0)]
    first, *_, repeat = joined(said, prompts=[prompt(0)], turns=turns)
    assert first.prompt
    assert (repeat.prompt, repeat.earlier) == (first.prompt, first.earlier)
