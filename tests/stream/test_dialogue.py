"""Prompts and turns through the real join, on Redis."""

import json
import random
from contextlib import ExitStack, closing

import msgspec
import pytest

from models.schema import TURNS
from stream.core import history, progress
from stream.redis import store
from stream.worker.join import finder, local
from tests.stream.test_join import DAY, MINUTE, by_topic, pass_time
from tests.support.events import T0, prompt, screen, topic_of, utterance
from tests.support.simulation import World


@pytest.fixture
def new_world(redis_url):
    with ExitStack() as stack:
        yield lambda *args, model_turns=TURNS, **settings: stack.enter_context(
            closing(World(redis_url, *args, model_turns=model_turns, **settings))
        )


@pytest.fixture
def world(new_world):
    return new_world()


def said(text, at, **more):
    return utterance(text, at, text, **more)


def seen(joined):
    """What the model is given, oldest first, and "degraded" if the answer says so."""
    lines = [line for turn in joined.earlier for line in (turn.prompt and turn.prompt.text, turn.text)]
    return " ".join(filter(None, [*lines, joined.prompt and joined.prompt.text, joined.context.dialogue]))


def heard(world):
    """By utterance. Repeats have to agree."""
    world.settle()
    answers = {(joined.utterance.utterance_id, seen(joined)) for joined, _ in world.answers}
    assert len(answers) == len(dict(answers))
    return dict(answers)


def keys(world):
    return {
        key.decode().split(".", 1)[1] for key in world.run(world.redis.keys(f"{world.settings.namespace}.*"))
    }


def test_a_prompt_serves_the_next_utterance_of_its_device_and_no_other(world):
    world.send(prompt(10, "Old"), prompt(20, "P"), prompt(45, "Reply"), screen("s", 0))
    world.send(said("a", 5), said("other", 25, device="d2"), said("b", 20), said("c", 40))
    assert heard(world) == {"a": "", "other": "", "b": "a P", "c": "a P b"}
    assert json.loads(msgspec.json.encode([joined.context for joined, _ in world.answers][2:])) == [
        {"status": "joined", "screen_id": "s", "prompt_timestamp": T0 + 20, "earlier_turns": 1},
        {"status": "joined", "screen_id": "s", "earlier_turns": 2},
    ]


def test_five_silent_minutes_end_a_dialogue_and_a_prompt_breaks_the_silence(world):
    world.send(prompt(9 * MINUTE, "P"), prompt(20 * MINUTE, "Stale"))
    times = {"a": 0, "b": 5 * MINUTE, "c": 14 * MINUTE, "d": 19 * MINUTE + 1, "e": 25 * MINUTE + 1}
    world.send(*(said(text, at) for text, at in times.items()))
    assert heard(world) == {"a": "", "b": "a", "c": "a b P", "d": "", "e": ""}


def test_a_new_session_begins_a_new_dialogue(world):
    world.send(said("a", 0, session_id="1"), prompt(1, "P", session_id="1"), said("b", 2, session_id="2"))
    world.send(prompt(3, "Q"), said("c", 4, session_id="2"), said("d", 5, session_id="1"), said("e", 6))
    assert heard(world) == {"a": "", "b": "", "c": "b Q", "d": "", "e": ""}


def test_the_prompts_alone_can_name_the_session(world):
    world.send(prompt(1, "P", session_id="1"), said("a", 2), said("b", 3), prompt(4, "Q", session_id="2"))
    world.send(said("c", 5), said("d", 6), said("e", 7))
    assert heard(world) == {"a": "P", "b": "P a", "c": "Q", "d": "Q c", "e": "Q c d"}


@pytest.mark.parametrize("session", [None, "2"])
def test_an_id_that_is_used_again_later_is_no_repeat(world, session):
    world.send(prompt(0, "Delete?"), said("yes", 1), prompt(2, "Play?"), said("yes", 3, session_id=session))
    world.settle()
    assert world.answers[-1][0].prompt.text == "Play?"


@pytest.mark.parametrize(("settings", "wanted"), [({}, "3 4 5 6 7 8 9 10 11"), ({"dialogue_turns": 2}, "11")])
def test_only_the_last_turns_count(new_world, settings, wanted):
    world = new_world(**settings)
    world.send(*(said(str(n), n) for n in range(13)))
    assert heard(world)["12"] == wanted


def test_a_repeat_gets_its_first_answer_and_is_no_new_turn(world):
    world.send(said("a", 0), prompt(1, "P"), said("b", 2), prompt(3, "Q"), said("b", 2), said("c", 4))
    untimed = {"utterance_id": "d", "device_id": "d1", "text": "d"}
    world.send(prompt(5, "R"), said("a", 0), prompt(7, "S"))
    for record_time in (6, 8):
        world.send_raw(world.topics.utterances, "d1", json.dumps(untimed).encode(), T0 + record_time)
    world.send(said("e", 9))
    assert heard(world) == {"a": "", "b": "a P", "c": "a P b Q", "d": "a P b Q c R", "e": "a P b Q c R d S"}


def test_a_new_model_goes_on_with_the_dialogue(new_world):
    world = new_world(model_turns=1)
    world.send(prompt(0, "P"), said("a", 1), said("b", 2))
    assert heard(world) == {"a": "P", "b": ""}
    world.model_turns = TURNS
    world.assign(lambda partition: 0)
    world.send(prompt(3, "Q"), said("c", 4))
    assert heard(world)["c"] == "P a b Q"


def test_without_prompts_nothing_waits_for_them_and_no_turn_is_stored(new_world):
    world = new_world(model_turns=1)
    world.assign(lambda partition: partition.topic == world.topics.prompts)
    world.send(screen("s", 0), said("a", 1))
    for _ in range(2):  # Nobody reads the prompts, and no time passes.
        world.workers[0].step()
    assert world.contexts() == {"a": ("joined", "s")}
    assert not {key for key in keys(world) if key.startswith(("turns", "prompts"))}
    world.assign(lambda partition: 0)
    world.send(prompt(2, "P"), said("b", 3))
    assert heard(world) == {"a": "", "b": "P"}


def test_a_refused_prompt_is_dead_lettered_and_the_one_before_it_does_not_serve(world):
    world.send(prompt(0, "P"), prompt(1, "secret", acts=[{"slot": "x"}]), said("a", 2), said("b", 3))
    assert heard(world) == {"a": "degraded", "b": "a"}
    ((record, cause, message, _),) = world.dead_letters
    assert (record.topic, cause, "secret" in message) == (world.topics.prompts, "invalid", False)


@pytest.mark.parametrize("owner_of", [lambda partition: 0, by_topic], ids=["one worker", "three workers"])
def test_a_tombstone_forgets_the_prompts_and_the_turns(world, owner_of):
    world.assign(owner_of)
    world.send(prompt(0, "secret"), said("a secret", 1), prompt(2, "secret"))
    world.settle()
    world.send_raw(world.topics.prompts, "d1", None, T0 + 10)
    world.send(said("late secret", 5), said("b", 11), said("c", 12))
    assert heard(world) == {"a secret": "secret", "late secret": "degraded", "b": "", "c": "b"}
    for key in ("prompts.v1:d1", "turns.v1:d1"):
        assert b"secret" not in b"".join(world.run(world.redis.zrange(world.settings.qualified(key), 0, -1)))


def test_prompts_that_nobody_stores_cost_the_prompt_but_not_the_screen(new_world):
    world = new_world(join_timeout_ms=1000)
    world.assign(lambda partition: partition.topic == world.topics.prompts)
    world.send(screen("s", 0), prompt(1, "P"), said("a", 2))
    pass_time(world, world.workers[0], 1.5)
    world.settle()
    world.send(said("b", 3))
    assert heard(world) == {"a": "degraded", "b": "a"}
    assert world.contexts()["a"] == ("joined", "s")


@pytest.fixture
def no_recall(monkeypatch):
    """As when there are far too many turns to read again."""
    monkeypatch.setattr(finder, "MOST_RECALLED", 0)


def test_after_a_flush_the_turns_are_recalled_from_kafka(world):
    world.send(prompt(0, "P"), said("a", 1), prompt(2, "Q", "d2"), said("forgotten", 2, device="d3"))
    world.send_raw(world.topics.screens, "d3", None, T0 + 3)
    world.settle()
    world.answers.clear()
    world.flush_redis()
    world.send(said("b", 4), said("c", 4, device="d2"), said("d", 4, device="d3"))
    assert heard(world) == {"b": "P a", "c": "Q", "d": ""}


def test_only_the_last_turns_are_recalled_and_a_dialogue_that_may_need_more_says_so(world, monkeypatch):
    monkeypatch.setattr(finder, "MOST_RECALLED", 2)
    world.epoch_ms += 7 * MINUTE
    world.send(prompt(0, "P"), said("a", 1), said("x", 2, device="d3"), said("b", 6 * MINUTE, device="d2"))
    world.send(said("y", 3, device="d3"))
    world.settle()
    world.flush_redis()
    world.send(said("c", 4), said("d", 12 * MINUTE, device="d2"), said("e", 12 * MINUTE + 1, device="d2"))
    answers = heard(world)
    assert (answers["c"], answers["e"]) == ("degraded", "d")


def test_a_model_that_begins_to_read_turns_gets_those_from_before_it(new_world):
    world = new_world(model_turns=1)
    world.send(said("a", 1))
    world.settle()
    world.model_turns = TURNS
    world.assign(lambda partition: 0)
    world.send(said("b", 2))
    assert heard(world)["b"] == "a"


def test_with_turns_lost_a_used_prompt_does_not_serve_again_and_the_answers_say_so(world, no_recall):
    world.send(prompt(0, "P"), said("a", 1))
    world.settle()
    world.flush_redis()
    world.epoch_ms = T0 + 6 * MINUTE
    world.send(said("b", 3))
    world.settle()
    world.send(prompt(4, "Q"), said("c", 5), said("d", 6 * MINUTE))
    world.send(prompt(6 * MINUTE, "R", device="d2"), said("e", 6 * MINUTE, device="d2"))
    assert heard(world) == {"a": "P", "b": "degraded", "c": "b Q degraded", "d": "", "e": "R"}


def test_a_screens_tombstone_forgets_the_turns_too_and_their_prompt_does_not_serve_again(world):
    world.send(prompt(0, "P"), said("a", 1))
    world.settle()
    world.send_raw(world.topics.screens, "d1", None, T0 + 10)
    world.send(said("b", 11))
    assert heard(world) == {"a": "P", "b": ""}


def test_a_fast_clock_does_not_hide_that_a_prompt_may_be_used_up(world, no_recall):
    def send(event):
        world.send_raw(
            topic_of(event, world.topics), "d1", json.dumps(event).encode(), event["timestamp"] - DAY
        )

    send(prompt(DAY, "P"))
    send(said("a", DAY + 1))
    world.settle()
    world.flush_redis()
    world.epoch_ms += 2
    send(said("b", DAY + 3))
    assert heard(world) == {"a": "P", "b": "degraded"}


def test_one_timestamp_from_the_future_expires_nothing(world):
    world.send(prompt(0, "P"), said("a", 1))
    world.settle()
    world.send(said("odd", DAY))
    world.settle()
    world.assign(lambda partition: 0)
    world.send(said("b", 2))
    assert heard(world)["b"] == "P a"


def test_putting_a_slow_clock_right_does_not_let_a_replay_use_a_prompt_again(world):
    world.send(prompt(-DAY, "P"), said("a", 1 - DAY))
    world.settle()
    world.send(said("b", 2 - DAY))
    world.settle()
    world.send(said("right", 3))
    world.settle()
    world.answers.clear()
    world.committed[world.topics.utterances, 0] = 1
    world.assign(lambda partition: 0)
    assert heard(world)["b"] == "degraded"


def test_a_partial_result_while_redis_is_away_is_no_lost_turn(world):
    world.send(said("a", 0))
    world.settle()
    world.epoch_ms += MINUTE
    world.workers[0].joiner.redis.failed(OSError())
    world.send(said("partial", 1, final=False))
    world.workers[0].joiner.redis._next_attempt = 0.05 + world.now
    world.workers[0].step()
    world.send(prompt(2, "P"), said("b", 3))
    assert heard(world) == {"a": "", "b": "a P"}


def test_starting_within_an_old_topic_doubts_only_what_was_said_before(world, no_recall):
    world.send(said("never read", 0), prompt(1, "P"), said("a", 2), said("b", 3, device="d2"))
    world.send(said("c", 4, device="d3"), prompt(10 * MINUTE, "Q", "d4"), said("d", 10 * MINUTE, device="d4"))
    world.committed[world.topics.utterances, 0] = 1
    world.epoch_ms += DAY
    world.assign(lambda partition: 0)
    answers = heard(world)
    assert (answers["a"], answers["d"]) == ("degraded", "Q")


def test_turns_are_bounded_in_number_and_age(world):
    def stored():
        return world.run(world.redis.zcard(world.settings.qualified("turns.v1:d1")))

    for start in (0, 200, 400):
        world.send(*(said(str(n), 1000 * n) for n in range(start, start + 200)))
        world.settle()
        world.workers[0].step()
    world.send(said("last", 600_000))
    assert heard(world)["last"] == " ".join(map(str, range(591, 600)))
    assert stored() == 1 + store.KEPT_ENTRIES
    world.epoch_ms += DAY
    world.send(said("next day", DAY))
    assert heard(world)["next day"] == ""
    assert stored() == 2  # With the note of what expired.
    assert 0 < world.run(world.redis.ttl(world.settings.qualified("turns.v1:d1"))) <= 7 * 3600


def test_a_long_backlog_of_prompts_is_paced_like_one_of_screens(world, monkeypatch):
    monkeypatch.setattr(progress, "LONG_BACKLOG", 100)
    monkeypatch.setattr(store, "MOST_ENTRIES", 200)
    world.model_turns = 1
    world.assign(lambda partition: 0)
    rounds = [(f"d{device}", n) for n in range(400) for device in range(4)]
    world.send(*(prompt(n * MINUTE, f"{device}-{n}", device) for device, n in rounds))
    world.send(*(said(f"{device}-{n}", n * MINUTE + 1, device=device) for device, n in rounds))
    world.settle(lambda partition: 10 if partition.topic == world.topics.utterances else 100)
    assert all(asked == text for text, asked in heard(world).items())


def test_stored_prompts_and_turns_of_format_1_are_still_read(world):
    """Written out byte by byte, so that a change of format has to come with a migration."""
    name, head = world.settings.qualified, T0.to_bytes(8) + (1).to_bytes(8)
    turn = b"\x99\xcf%b\x00\x00\xa1a\xc0\x82\xa4text\xa1a\xa6prompt\x81\xa4text\xa1P\xcf%b\xc0\xc2" % (
        (T0.to_bytes(8),) * 2
    )
    later = (T0 + 1).to_bytes(8) + (1).to_bytes(8) + json.dumps(prompt(1, "Q")).encode()
    world.run(world.redis.zadd(name("turns.v1:d1"), {head + turn: 0}))
    world.run(world.redis.zadd(name("prompts.v1:d1"), {later: 0}))
    for topic in (world.topics.prompts, world.topics.utterances):
        world.send_raw(topic, "d1", b"never read again", T0)
        world.committed[topic, 0] = 1
    fields = {"prompt-mark:0": '{"offset":1}', "turns:0": '{"since":0,"until":1,"mended":0}'}
    world.run(world.redis.hset(name("{join.v1}:progress"), mapping=fields))
    world.epoch_ms += DAY
    world.assign(lambda partition: 0)
    world.send(said("b", 2))
    assert heard(world) == {"b": "P a Q"}


def random_dialogues(rng):
    """Each device's events are in time order, but for some utterances that come late, or twice."""
    events, clocks, sessions = [], dict.fromkeys(range(rng.randint(1, 4)), 0), {}
    for n in range(rng.randint(20, 150)):
        device = rng.choice(list(clocks))
        clocks[device] += rng.choices([0, 1000, 3 * MINUTE], [1, 20, 2])[0]
        sessions[device] = f"s{n}" if rng.random() < 0.05 else sessions.get(device)
        at, ids = clocks[device], {"device": f"d{device}", "session_id": sessions[device]}
        utterances = [event for event in events if "utterance_id" in event]
        if rng.random() < 0.45:
            events.append(prompt(at + 1, f"P{n}", **ids))
            clocks[device] += 1
        elif utterances and rng.random() < 0.1:
            events.append(rng.choice(utterances))
        else:
            events.append(said(f"u{n}", at - (2500 if rng.random() < 0.1 else 0), **ids))
    return events


@pytest.mark.parametrize("seed", range(40))
def test_batches_crashes_owners_flushes_and_little_memory_change_no_answer(new_world, seed, monkeypatch):
    rng = random.Random(seed)
    events, quiet = random_dialogues(rng), new_world()
    for event in events:
        quiet.send(event)
        quiet.settle()
    if seed % 2:
        monkeypatch.setattr(local, "FEED_BYTES", 6000)
        monkeypatch.setattr(history, "_SLACK", 0)
        monkeypatch.setattr(local, "TURN_BYTES", 20_000)
        monkeypatch.setattr(local, "SPARE_TURNS", 0)

    world = new_world(1, rng.randint(1, 3), rng.randint(1, 3))
    world.play(
        events,
        rng,
        workers=rng.randint(1, 3),
        busy=rng.choice([0, 0.6]),
        commits=0.2,
        crashes=0.03,
        flushes=0.02,
    )
    assert heard(world) == heard(quiet)
    assert not any("degraded" in answer for answer in heard(world).values())
