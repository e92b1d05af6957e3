import gzip
import json
from pathlib import Path

import pytest

from models.errors import UserError
from models.readers import read_examples
from models.schema import Act, Prompt, Turn

SCHEMA = [{"service_name": "Ferries_1", "slots": [], "intents": []}]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    data = content if isinstance(content, bytes) else json.dumps(content, indent=1).encode()
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return name


def dialogue(*turns, name="d1"):
    return {"dialogue_id": name, "turns": turns}


def spans(triples):
    return [{"slot": slot, "start": start, "exclusive_end": end} for slot, start, end in triples]


def sim(text, *slots, intents=("SAIL",), tokens=None, **fields):
    user = {"text": text, "tokens": tokens or text.split(), "slots": spans(slots)}
    return {"user_utterance": user, **({"user_intents": intents} if intents else {}), **fields}


def frame(intent, *slots, service="Ferries_1", acts=()):
    actions = [{"act": act, "slot": slot, "values": []} for act, slot in acts]
    state = {"state": {"active_intent": intent}} if intent else {}
    return {"service": service, "actions": actions, "slots": spans(slots), **state}


def user(text, *frames):
    return {"speaker": "USER", "utterance": text, "frames": frames}


def system(text, *frames):
    return {"speaker": "SYSTEM", "utterance": text, "frames": frames}


def words(example):
    return [(slot.label, example.text[slot.start : slot.end]) for slot in example.slots]


def refusal(*paths):
    with pytest.raises(UserError) as error:
        read_examples(*paths)
    return str(error.value)


SIM = dialogue(
    sim("⛴ a ferry to  São Jorge", ("port", 4, 6)),
    sim(
        "two, at two",
        ("time", 3, 4),
        ("seats", 0, 1),
        tokens=["two", ",", "at", "two"],
        intents=None,
        system_utterance={"text": "how many , and when ?"},
        system_acts=[{"type": "REQUEST", "slot": "seats"}, {"type": "GREETING"}],
    ),
    sim("scrap that", intents=["CANCEL"], system_acts=[{"type": "NOTIFY_SUCCESS"}]),
)
SGD = dialogue(
    user("⛴ to São Jorge", frame("FindFerry", ("port", 5, 14))),
    system(
        "One leaves at six. A cab too?",
        frame(None, acts=[("OFFER", "time")]),
        frame(None, service="Cabs_1", acts=[("REQ_MORE", "")]),
    ),
    user("No, I'll walk", frame("NONE")),
    system("Safe crossing.", frame(None, acts=[("GOODBYE", "")])),
)


def test_sim_gives_an_example_a_turn_and_carries_the_intent_forward(caplog):
    first, second, third = read_examples(write("a.json", [SIM]), to_learn=True)
    assert [(e.dialogue, e.id, e.intent) for e in (first, second, third)] == [
        ("d1", "d1:0", "SAIL"),
        ("d1", "d1:1", "SAIL"),
        ("d1", "d1:2", "CANCEL"),
    ]
    assert words(first) == [("port", "São Jorge")]
    assert [(s.label, s.start, s.end) for s in second.slots] == [("seats", 0, 3), ("time", 8, 11)]
    assert first.prompt is None
    assert second.prompt == Prompt("how many , and when ?", (Act("request", "seats"), Act("greeting")))
    assert third.prompt == Prompt("", (Act("notify_success"),))
    assert third.earlier == (Turn(first.text), Turn(second.text, second.prompt))
    assert not caplog.messages


def test_a_sim_intent_stays_in_its_dialogue(caplog):
    late = dialogue(sim("hello", intents=None), sim("sail or swim", intents=["SAIL", "SWIM"]), name="d2")
    last = read_examples(write("a.json", [SIM, late]))[3:]
    assert [(e.id, e.intent) for e in last] == [("d2:1", "SAIL")]
    assert "first intent, skipped: 1 (first: a.json, dialogue d2, turn 0)" in caplog.text
    assert "several intents" in caplog.text


def test_sgd_gives_an_example_for_each_user_turn(caplog):
    first, second = read_examples(write("a.json", [SGD]), to_learn=True)
    assert (first.id, first.intent, first.prompt, first.screen) == ("d1:0", "FindFerry", None, None)
    assert words(first) == [("port", "São Jorge")]
    assert (second.id, second.intent, second.slots) == ("d1:2", "NONE", ())
    assert second.prompt == Prompt("One leaves at six. A cab too?", (Act("offer", "time"), Act("req_more")))
    assert second.earlier == (Turn(first.text),)
    assert not caplog.messages


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("acts", [[("INFORM_INTENT", "intent")], []])
def test_a_turn_in_two_services_is_about_the_one_moved_to(order, acts):
    frames = [
        frame("FindFerry", ("time", 0, 3)),
        frame("GetCab", ("to", 22, 26), service="Cabs_1", acts=acts),
    ]
    turns = system("Six or ten?", frame(None)), user("Six. Now a cab to the quay", *frames[::order])
    (example,) = read_examples(write("a.json", [dialogue(*turns)]))
    assert (example.intent, words(example)) == ("GetCab", [("time", "Six"), ("to", "quay")])


def test_the_first_of_overlapping_spans_is_kept(caplog):
    turn = user("to São Jorge", frame("Go", ("port", 3, 12), ("city", 3, 12), ("saint", 7, 12)))
    assert words(*read_examples(write("a.json", [dialogue(turn)]))) == [("port", "São Jorge")]
    assert "only the first is kept: 2 (first: a.json, dialogue d1, turn 0)" in caplog.text


@pytest.mark.parametrize("sample", [SIM, SGD])
def test_dialogues_read_the_same_however_they_were_saved(sample):
    text = json.dumps([sample], indent=2, ensure_ascii=False)
    expected = read_examples(write("a.json.gz", [sample]))
    for data in (("\n" + text).replace("\n", "\r\n").encode("utf-8-sig"), json.dumps([sample]).encode()):
        assert read_examples(write("b.json", data)) == expected


def test_a_split_is_read_as_a_folder_or_as_its_files(caplog):
    files = [write("dev/dialogues_001.json", [SGD]), write("dev/dialogues_002.json.gz", [SGD])]
    schema = write("dev/schema.json", SCHEMA)
    for paths in (["dev"], [*files, schema]):
        a, b, c, d = read_examples(*paths)
        assert a.dialogue == b.dialogue != c.dialogue == d.dialogue and c.earlier is None
    assert "repeat an id" in caplog.messages[0] and "schemas, skipped" in caplog.messages[1]
    assert refusal(schema) == "there are no examples in dev/schema.json"


def test_a_folder_says_which_of_its_files_gave_nothing(caplog):
    write("dev/dialogues_001.json", [SGD])
    write("dev/dialogues_001.json.gz", [SGD])
    write("dev/dialogues_002.json", [])
    assert len(read_examples("dev")) == 2
    assert "unpacked copy" in caplog.text and "no examples: 1 (first: dev/dialogues_002.json)" in caplog.text


def test_a_whole_data_set_is_told_what_to_give():
    for split in ("train", "dev"):
        write(f"sgd/{split}/dialogues_001.json", [SGD])
        write(f"sim/m/{split}.json", [SIM])
    assert refusal("sgd").endswith("give one of sgd/dev, sgd/train")
    for folder in ("sim", "sim/m"):
        assert refusal(folder).endswith("give one of sim/m/dev.json, sim/m/train.json")
    for archive in ("sgd.tar.xz", "sgd.tar.gz"):
        assert "is an archive: unpack it" in refusal(write(archive, b"\xfd7zXZ"))


REFUSED = [
    (json.dumps([SGD], indent=1).encode()[:30], "line 3: Input data was truncated"),
    (json.dumps([SGD]).encode("utf-16"), "is UTF-16"),
    (b"[" * 1_000_000, "nested too deeply"),
    ([], "there are no examples"),
    ([1], "nor an array of Sim-M, Sim-R or Schema-Guided dialogues"),
    ([SIM, {"turns": []}], "dialogue number 2: Object missing required field `dialogue_id`"),
    ([dialogue({"says": "hi"})], "no turn has `user_utterance`"),
    ([SIM, SGD | {"dialogue_id": "d2"}], "d2, turn 0: Object missing required field `user_utterance`"),
    ([dialogue(sim("to Pico", ("port", 1, 3)))], "d1, turn 0: slot port 1..3 is not within the 2 tokens"),
    ([dialogue(sim("To Porto", ("port", 1, 2), tokens=["to", "Porto"]))], "token 0, 'to', is not"),
    ([dialogue(sim("hi", system_utterance={"text": "a" * 2001}))], "<= 2000 - at `$.prompt.text`"),
    ([dialogue(user("hi", frame("Go", ("port", 0, 9))))], "d1, turn 0: slot 0..9 is not within"),
    ([dialogue(user("hi", frame(" ")))], "d1, turn 0: the intent is empty"),
    ([dialogue(system("Yes?"), user("hi"))], "d1, turn 1: a user's turn needs a frame"),
    ([dialogue(user("hi") | {"speaker": "BOT"})], "d1, turn 0: Invalid enum value 'BOT'"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_refusal_names_the_place_and_the_cause(content, cause):
    message = refusal(write("a.json", content))
    assert "a.json" in message and cause in message
