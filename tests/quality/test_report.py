import json
import re
import shutil
from pathlib import Path

import pytest

from models.drift_reference import Reference
from models.errors import UserError
from stream.quality.drift import Detector
from stream.quality.records import Raw, Tallied
from stream.settings import Settings
from tests.support.deployment import deixis, json_lines
from tests.support.events import T0
from tests.support.monitoring import label, sample, write_records

FORMAT_1 = Path(__file__).with_name("format-1")  # Never rebuild it: it stands for what users have stored.


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    assert deixis("simulate", "--drift", "--out", folder).returncode == 0
    return folder


def moved(drifts):
    return {(drift["feature"], each["trait"]) for drift in drifts for each in drift["moved"]}


def test_a_simulated_day_is_calm_and_then_shows_each_mishap(day):
    report = json.loads(deixis("report", day, "--json", "--html", day / "page.html").stdout)
    periods = [moved(period["drift"]) for period in report["periods"]]
    assert not any(periods[:11])
    assert "intent" in dict(periods[13])
    assert ("intent", "SearchAction<WeatherForecast>") in periods[16] - periods[13]
    assert "recogniser" in dict(periods[19]).keys() - dict(periods[16]).keys()
    assert ("context", "screen") in periods[22] - periods[19]
    page = (day / "page.html").read_text()
    assert page.count('<img src="data:image/svg+xml') == 4
    assert not re.search(r"<script|https?://", page)
    assert f"{100 * report['models']['all']['contextual']['intent']['micro']['value']:.1f}" in page


def test_an_operator_makes_the_new_traffic_the_reference(day, tmp_path):
    assert "give --out" in deixis("reference", day).stderr
    assert deixis("reference", day, "--hours", 2, "--out", tmp_path / "new.json").returncode == 0
    drifts = json.loads(deixis("report", day, "--json", DEIXIS_REFERENCE=str(tmp_path / "new.json")).stdout)[
        "drift"
    ]
    assert len(drifts) > 10
    assert "recogniser" not in dict(moved(drifts))


def test_another_models_reference_gives_way_to_the_bundles(starter, tmp_path, caplog):
    assert (
        Settings(reference=str(FORMAT_1 / "reference.json")).load_reference(starter.name).source == "examples"
    )
    assert "is for stored-1" in caplog.text
    with pytest.raises(UserError, match="No such file"):
        Settings(reference=str(tmp_path / "none.json")).load_reference(starter.name)


def test_a_labellers_words_stay_text(tmp_path):
    name = "<script>\x1b[2J"
    write_records(tmp_path / "samples.jsonl", [sample(f"u{n}", model=name) for n in range(30)])
    write_records(tmp_path / "labels.jsonl", [label(f"u{n}", name) for n in range(30)])
    result = deixis("report", tmp_path, "--html", tmp_path / "page.html")
    assert "<script>" in result.stdout and "\x1b" not in result.stdout
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page


def test_nothing_to_report_and_a_line_that_cannot_be_read(tmp_path):
    (tmp_path / "samples.jsonl").write_text('{"text": "secret"}\n')
    result = deixis("report", tmp_path, "--html", tmp_path / "page.html")
    assert "Nothing was answered" in result.stdout
    assert (result.returncode, "samples.jsonl, line 1" in result.stderr, "secret" in result.stderr) == (
        1,
        True,
        False,
    )


def test_samples_labels_tallies_and_references_of_format_1_are_read(books, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "stored")
    figures = json.loads(deixis("report", folder, "--json").stdout)["models"]["stored-1"]["all"]
    assert (figures["answers"], figures["samples"], figures["labelled"]) == (300, 40, 30)
    assert figures["intent"]["micro"]["value"] == pytest.approx(1)
    examples = json_lines(deixis("samples", "examples", folder).stdout)
    assert all(
        any(example.get(part) for example in examples) for part in ("screen", "prompt", "slots", "referent")
    )
    reference = Reference.load(folder / "reference.json")
    books.add(Tallied, [Raw((folder / "tallies.jsonl").read_bytes(), 0, 0)])
    drifts = Detector(reference).drifts(books.timeline, T0)
    assert (reference.size, len(drifts) > 10, max(drift.score for drift in drifts)) == (300, True, 0)
