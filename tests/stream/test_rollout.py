"""Plans, and who answers under them. test_rollout_live has the commands and running workers."""

import gc
import json
from contextlib import closing
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from models.bundle import STARTER, shelve
from models.errors import UserError
from models.verification import load_verified
from stream.core.dialogue import within_turns
from stream.core.events import decode_utterance
from stream.core.forgetting import Forgetting, Forgotten, hashed
from stream.core.join import unjoined
from stream.core.rollout import MOST_EARLIER, Plan, Release, Trial
from stream.core.routing import Router
from stream.settings import Settings
from stream.worker.inference import answer
from stream.worker.join.joiner import Batch
from stream.worker.lineup import Lineup, Served, load
from tests.models.test_bundle import FORMAT_3
from tests.support import bundles
from tests.support.deployment import deixis, write_lines
from tests.support.events import FILMS, T0, as_items, prompt, utterance
from tests.support.monitoring import label, sample, write_records
from tests.support.simulation import World

A, B, C = (Release(name, f"/models/{name}") for name in "abc")
D1_HASH = b"70216ddf1d2e2c57a587dfaad501dc76"
DEVICES = [f"d{number}" for number in range(4000)]


def test_rolling_back_ends_a_trial_and_then_goes_back_a_release_at_a_time():
    plan = Plan().deployed(A).tried(Trial(B, "canary", 5)).promoted().deployed(B).tried(Trial(C, "shadow"))
    served = []
    for _ in range(3):
        plan = plan.rolled_back()
        served.append((plan.serving, plan.trial))
    assert served == [(B, None), (A, None), (None, None)]
    for step in (plan.rolled_back, plan.promoted):
        with pytest.raises(UserError, match="there is no"):
            step()
    for number in range(30):
        plan = plan.deployed(Release(str(number), ""))
    assert len(plan.earlier) == MOST_EARLIER


def test_a_canary_keeps_its_devices_as_it_grows_and_the_next_has_others():
    def taken(*trial):
        return {d for d, is_taken in zip(DEVICES, Trial(*trial).takes(DEVICES), strict=True) if is_taken}

    assert 160 < len(taken(A, "canary", 5)) < 240
    assert taken(A, "canary", 5) < taken(A, "canary", 20) < taken(A, "canary", 100) == set(DEVICES)
    assert len(taken(A, "canary", 5) & taken(B, "canary", 5)) < 30
    assert taken(A, "canary", 0, frozenset([hashed("d7")])) == {"d7"}


def served(starter, name, fails_on=None):
    def predict(requests):
        if any(request.text == fails_on for request in requests):
            raise ValueError(fails_on)
        return starter.predict(requests)

    model = SimpleNamespace(name=name, spec=starter.spec, predict=predict)
    return Served(model, Router(Settings().load_routes(), name, starter.spec), None, None)


@pytest.mark.parametrize("canary_fails_on", [None, "play dune"])
def test_answers_keep_their_order_and_the_serving_model_stands_in_for_a_canary(starter, canary_fails_on):
    trial = Trial(B, "canary", 50)
    takes = trial.takes(DEVICES[:40])
    events = [utterance(device, 0, "play dune", device) for device in DEVICES[:40]]
    refused = events[takes.index(False)] | {"text": "poison"}
    events[takes.index(False)] = refused
    requests = [unjoined(decode_utterance(json.dumps(e).encode(), 0, T0, record=e)) for e in events]
    lineup = Lineup(served(starter, "old", "poison"), trial, served(starter, "new", canary_fails_on))

    answered = answer(Batch(None, (), requests, (), {}), lineup)
    assert [(e.utterance_id, e.model) for e in answered.events] == [
        (event["utterance_id"], "new" if is_taken and not canary_fails_on else "old")
        for event, is_taken in zip(events, takes, strict=True)
        if event is not refused
    ]
    assert [r.utterance.utterance_id for r in answered.batch.requests] == [
        e.utterance_id for e in answered.events
    ]
    assert [letter.record for letter in answered.batch.dead_letters] == [refused]
    assert answered.has_canary_failed == bool(canary_fails_on)


def dialogue(redis_url, turns):
    with closing(World(redis_url, model_turns=turns)) as world:
        for number in range(6):
            world.send(prompt(10 * number), utterance(f"u{number}", 10 * number + 1, f"text {number}"))
        world.settle()
        return [joined for joined, _ in world.answers]


@pytest.mark.parametrize("turns", [1, 3])
def test_a_model_on_trial_that_reads_more_turns_changes_nothing_for_the_other(redis_url, turns):
    cut = [within_turns(request, turns) for request in dialogue(redis_url, 10)]
    assert [(r.context, list(r.earlier), r.prompt) for r in cut] == [
        (r.context, list(r.earlier), r.prompt) for r in dialogue(redis_url, turns)
    ]


def test_a_swap_does_not_wait_for_turns_that_were_never_stored_and_says_so(redis_url):
    with closing(World(redis_url)) as world:
        world.send(utterance("before", -9))
        world.settle()
        (worker,) = world.workers
        worker.joiner.finder.read_turns(10)
        worker.assignment.reread = None
        for name, at in (("first", 0), ("second", 10), ("much later", 10**6)):
            world.send(utterance(name, at))
            world.settle()
        requests = [joined for joined, _ in world.answers[1:]]
    assert [(r.context.earlier_turns, r.context.dialogue) for r in requests] == [
        (0, "degraded"),
        (1, "degraded"),
        (0, None),
    ]
    assert within_turns(requests[0], 1).context.dialogue is None


@pytest.mark.parametrize(("how", "cause"), [("no graph", "does not run"), ("not a number", "not numbers")])
def test_a_bundle_that_passes_its_checksums_can_still_be_refused(tmp_path, how, cause):
    with pytest.raises(UserError, match=cause):
        load_verified(bundles.broken(tmp_path, how), "cpu")


@pytest.mark.parametrize("folder", [STARTER, FORMAT_3])
def test_a_model_that_is_replaced_is_freed_with_no_collection(folder):
    """A worker's collector hardly ever runs."""
    load_verified(folder, "cpu")
    gc.collect()
    gc.disable()
    try:
        before = {id(each) for each in gc.get_objects()}
        load(Settings(model=str(folder), device="cpu"), {}, None, rest=0)
        left = {type(each).__name__ for each in gc.get_objects() if id(each) not in before}
    finally:
        gc.enable()
    assert not left & {"Model", "Finder", "Lexicon", "Pieces", "Memo", "SentenceReader", "InferenceSession"}


def test_a_release_survives_training_into_its_folder(tmp_path):
    first = Release(bundles.variation(tmp_path), str(tmp_path))
    assert shelve(tmp_path, first.name) is None
    shelve(tmp_path, "the next")
    second = Release(bundles.muddled(tmp_path), str(tmp_path))
    for release in (first, second):
        assert load(Settings(device="cpu"), {}, release, rest=0).model.name == release.name
    with pytest.raises(UserError, match="now holds"):
        load(Settings(device="cpu"), {}, Release("another", str(tmp_path)), rest=0)


def test_orders_of_format_1_still_open():
    plan = (
        b"""{"format": 1, "serving": {"name": "b", "folder": "/models/b"}, "earlier": [null], "trial":
        {"release": {"name": "c", "folder": "/models/c"}, "role": "canary", "percent": 25.0,
         "device_hashes": ["%b"]}}"""
        % D1_HASH
    )
    trial = msgspec.json.decode(plan, type=Plan).trial
    assert msgspec.json.decode(plan, type=Plan) == Plan().deployed(B).tried(trial)
    assert [
        device for device, is_taken in zip(DEVICES, trial.takes(DEVICES[:12]), strict=False) if is_taken
    ] == ["d1", "d4", "d6", "d8", "d9"]
    forgotten, order = (
        Forgotten(),
        b'{"format": 1, "device_hash": "%b", "until": 7, "ends": {"t": [3, 0]}, "latest": 9}' % D1_HASH,
    )
    forgotten.add(msgspec.json.decode(order, type=Forgetting))
    assert (forgotten.until("d1"), forgotten.until("d2")) == (7, -1)
    records = [
        (9, "t", 0, 2),
        (10, "t", 0, 2),
        (9, "t", 0, 3),
        (9, "t", 1, 0),
        (9, "t", 2, 0),
        (9, "u", 0, 2),
    ]
    assert [r for r in records if forgotten.covers("d1", r[0], place=r[1:])] == records[:1]


def test_compare_fails_when_one_segment_is_worse_though_the_whole_is_better(tmp_path):
    bundles.muddled(new := tmp_path / "new")
    on_screen = {"text": "play the second one", "screen": FILMS, "intent": "PlayAction<Movie>"}
    misnamed = {"text": "play the movie dune", "intent": "PlayAction<Book>"}
    both = write_lines(tmp_path / "both.jsonl", [on_screen, *[misnamed] * 9])
    worse = deixis("rollout", "compare", "starter", new, "--examples", both, "--json")
    assert (worse.returncode, "worse on contextual requests" in worse.stderr) == (1, True)
    assert [(f["segment"], f["old"], f["new"]) for f in json.loads(worse.stdout)["figures"]] == [
        ("contextual", 1, 0),
        ("non_contextual", 0, 1),
    ]
    assert deixis("rollout", "compare", new, new, "--examples", both).returncode == 0


def test_compare_weighs_samples_by_their_chance(tmp_path):
    """The new model mends more samples than it breaks, but those stand for less traffic."""
    bundles.muddled(new := tmp_path / "new")
    common = sample("common", "play the second one", screen=as_items(FILMS), inclusion_probability=0.01)
    rare = [replace(common, utterance_id=f"rare{n}", inclusion_probability=0.5) for n in range(5)]
    write_records(tmp_path / "samples.jsonl", [common, *rare])
    labels = [
        label("common", "PlayAction<Movie>"),
        *(label(s.utterance_id, "PlayAction<Book>") for s in rare),
    ]
    write_records(tmp_path / "labels.jsonl", labels)
    result = deixis("rollout", "compare", "starter", new, tmp_path)
    assert (result.returncode, result.stdout.split()[-4:]) == (1, ["90.91", "9.09", "-81.82", "worse"])
    assert "no example is non_contextual" in result.stderr
    assert deixis("rollout", "compare", "starter", new, tmp_path, "--tolerance", 82).returncode == 0
