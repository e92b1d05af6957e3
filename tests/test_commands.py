"""The commands, run as a user runs them."""

import gzip
import json
import re
import subprocess
import sys

import msgspec
import pytest

from models.bundle import Bundle
from tests.support.bundles import variation
from tests.support.deployment import deixis, json_lines, write_lines
from tests.support.events import BOOKS, FILMS, T0, prompt, screen, utterance

GOOD = json.dumps({"text": "play the second one", "screen": FILMS}).encode()


def test_train_evaluate_predict(generated, tmp_path):
    files = [tmp_path / name for name in ("a.jsonl", "b.jsonl", "test.jsonl")]
    for number, path in enumerate(files):
        path.write_bytes(msgspec.json.Encoder().encode_lines(generated[number::3]))
    replaced = variation(tmp_path / "mine")
    trained = deixis("train", "--small", "--train", *files[:2], "--out", tmp_path / "mine")
    assert trained.returncode == 0, trained.stderr
    assert Bundle.load(tmp_path / "mine" / "earlier" / replaced).name == replaced
    assert "training match" in trained.stderr
    assert Bundle.load(tmp_path / "mine").spec.widths.hidden == 32

    report = json.loads(deixis("evaluate", "--json", "--model", tmp_path / "mine", files[2]).stdout)
    assert report["contextual"]["intent_f1"]["micro"] > 0.8
    assert report["contextual"]["slot_f1"]["micro"] > 0.7
    shown = deixis(
        "evaluate", "--model", tmp_path / "mine", "--mistakes", tmp_path / "wrong", files[2]
    ).stdout
    for part in (
        f"{100 * report['all']['frame_accuracy']:.1f}",
        "PlayAction<Book>",
        "Ordinal.value",
        "expected intent",
    ):
        assert part in shown
    again = json.loads(deixis("evaluate", "--json", "--model", tmp_path / "mine", tmp_path / "wrong").stdout)[
        "all"
    ]
    assert again["intent_confusions"] == report["all"]["intent_confusions"]
    assert again["examples"] < report["all"]["examples"]

    predicted = deixis("predict", "-", stdin=GOOD.decode(), DEIXIS_MODEL=str(tmp_path / "mine"))
    assert "loaded mine-" in predicted.stderr
    (result,) = json_lines(predicted.stdout)
    assert list(result) == ["intent", "confidence", "slots", "referent"]
    assert result["intent"] == "PlayAction<Movie>"


def test_compare_prints_a_row_for_each_variant(generated, tmp_path):
    (tmp_path / "data").write_bytes(msgspec.json.Encoder().encode_lines(generated[:300]))
    result = deixis("compare", "--train", tmp_path / "data", "--variants", "baseline", "match", "--seeds", 1)
    assert result.returncode == 0, result.stderr
    baseline, match = (line.split() for line in result.stdout.splitlines()[2:4])
    assert (baseline[0], match[0]) == ("baseline", "match")
    assert float(match[1]) > float(baseline[1]) + 20
    assert "macro F1" in result.stdout


def test_mistakes_never_overwrite_the_examples(tmp_path):
    for name, line in [("seq.in", "play dune"), ("seq.out", "O O"), ("label", "play")]:
        (tmp_path / name).write_text(line)
    result = deixis("evaluate", tmp_path, "--mistakes", tmp_path / "label")
    assert "would overwrite" in result.stderr
    assert (tmp_path / "label").read_text() == "play"


def test_try_takes_its_screen_from_flags():
    items = "-i", "book:Dune: Messiah", "--item", "Onscreen_Movie:Heat", "-i", "Movies:Alien"
    shown = deixis("try", "play", "the second movie", *items).stdout
    assert "PlayAction<Movie>" in shown
    assert "3. 'Alien'" in shown
    result = json.loads(deixis("try", "--json", "read this one", "--focus", 1, *items).stdout)
    assert result["referent"] == {"id": "1", "position": 1, "type": "Onscreen_Book", "name": "Dune: Messiah"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["-i", "Dune"], "TYPE:NAME"), (["--focus", 2], "has 0 items"), (["a" * 2001], "2000")],
)
def test_try_names_a_mistake(flags, message):
    result = deixis("try", "play dune", *flags)
    assert result.returncode == 1
    assert message in result.stderr


def test_a_file_as_windows_saves_it_or_gzipped_reads_like_a_clean_one(tmp_path):
    (tmp_path / "clean").write_bytes(GOOD + b"\n" + GOOD + b"\n")
    (tmp_path / "windows").write_bytes(b"\xef\xbb\xbf" + GOOD + b"\r\n\r\n" + GOOD)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(GOOD + b"\n" + GOOD))
    (output,) = {deixis("predict", path).stdout for path in tmp_path.iterdir()}
    assert len(json_lines(output)) == 2


@pytest.mark.parametrize(
    ("content", "message", "answered"),
    [
        (GOOD + b"\n\n{oops\n" + GOOD, "line 3: JSON is malformed", 1),
        (b'{"words": "hello"}', "line 1: Object missing required field `text`", 0),
        ('{"text": "café"}'.encode("cp1252"), "UTF-8", 0),
        (GOOD.decode().encode("utf-16"), "is UTF-16", 0),
        (b'{"text": "", "x": ' + b"[" * 1_000_000, "line 1: nested too deeply", 0),
        (None, "No such file", 0),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message, answered):
    if content:
        (tmp_path / "bad").write_bytes(content)
    result = deixis("predict", tmp_path / "bad")
    assert (result.returncode, len(json_lines(result.stdout))) == (1, answered)
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("spans", "message"), [([(2, 99)], "not within the text"), ([(0, 6), (5, 9)], "overlap")]
)
def test_training_refuses_an_impossible_slot(tmp_path, spans, message):
    slots = [{"label": "x", "start": start, "end": end} for start, end in spans]
    file = write_lines(tmp_path / "train", [{"text": "play dune", "intent": "play", "slots": slots}])
    result = deixis("train", "--train", file, "--out", tmp_path / "out")
    assert result.returncode == 1
    assert "line 1" in result.stderr
    assert message in result.stderr


def test_replay_joins_by_time_and_reports_what_it_refuses(tmp_path):
    screens = write_lines(tmp_path / "s", [screen("books", 10, BOOKS), screen("films", 0, FILMS)])
    utterances = write_lines(
        tmp_path / "u", [utterance("a", 10), {"text": 1}, utterance("b", 9), utterance("c", -1)]
    )
    result = deixis("replay", "--utterances", utterances, "--screens", screens)
    routes = [(event["utterance_id"], event["route"]) for event in json_lines(result.stdout)]
    assert routes == [("a", "books"), ("b", "movies"), ("c", "fallback")]
    assert result.returncode == 1
    assert f"{utterances}, line 2: " in result.stderr


@pytest.mark.xdist_group("workers")
def test_the_demo_shows_the_same_words_meaning_different_things():
    shown = subprocess.run(
        [sys.executable, "-m", "stream.demo"], capture_output=True, text=True, check=True
    ).stdout
    rows = [line.split(maxsplit=3) for line in shown.split('"play the second one"\n')[1].splitlines()[:2]]
    assert rows == [
        ["films", "PlayAction<Movie>", "nlu.intents.movies", "Interstellar"],
        ["books", "PlayAction<Book>", "nlu.intents.books", "Jane Eyre"],
    ]
    answers = [line.split()[1] for line in shown.split('"seven"\n')[1].splitlines()[1:4:2]]
    assert answers == ["InformAction<Quantity>", "InformAction<Time>"]
    assert re.search(r"intent F1, micro( +\d\d\.\d \(.*?\)){3}\n", shown)
    assert "the recogniser's confidence under" in shown


def test_replay_joins_prompts_and_try_takes_one(tmp_path):
    said = write_lines(tmp_path / "u", [utterance(f"u{at}", at, "seven") for at in (10, 20)])
    asked = write_lines(tmp_path / "p", [prompt(5, "What time?"), {"device_id": "d2"}])
    result = deixis("replay", "--utterances", said, "--prompts", asked)
    first, second = json_lines(result.stdout)
    assert (first["intent"], first["context"]["prompt_timestamp"]) == ("InformAction<Time>", T0 + 5)
    assert second["context"] == {"status": "none", "screen_id": None}
    assert (result.returncode, "line 2: Object missing required field `text`" in result.stderr) == (1, True)
    assert "InformAction<Time>" in deixis("try", "seven", "--prompt", "What time?").stdout
