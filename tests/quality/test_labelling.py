import csv
import io
import json
from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.errors import UserError
from models.examples import LabelledSpan
from models.readers import read_examples
from models.schema import Item, Prompt, Referent
from stream.labelling import label_studio, sheet
from stream.labelling.importing import read_labels
from tests.support.deployment import deixis
from tests.support.events import FILMS, as_items
from tests.support.monitoring import label, sample, write_records

TEXT = "👩‍🚀 play 🪐 Interstellar"
SPAN = LabelledSpan("Movie.name", 11, 23)
SHOWN = sample(
    "007",
    TEXT,
    "PlayAction<Movie>",
    [msgspec.structs.astuple(SPAN)],
    Referent("m2", 2, "Onscreen_Movie", "Interstellar"),
    screen=as_items(FILMS),
    prompt=Prompt("Which one?"),
)
RIGHT = label("007", "PlayAction<Movie>", (SPAN,), referent="m2")


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def accepted(row):
    return row | {part: row[f"predicted_{part}"] for part in ("intent", "slots", "referent")}


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def annotated(path, task, *results, **more):
    path.write_text(json.dumps([task | {"annotations": [{"result": each, **more} for each in results]}]))
    return str(path)


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1", "＝1", "007", "1e5", "may 5"]
)
def test_a_cell_stays_text(text, tmp_path):
    (row,) = rows_of(sheet.write([sample(text, text, device_id=text, prompt=Prompt(text))]))
    assert all(
        row[name][0] in "'\\" for name in ("utterance_id", "device_id", "prompt", "text", "predicted_slots")
    )
    (back,) = read_labels(save(tmp_path / "done.csv", [accepted(row)]))
    assert (back.utterance_id, back.device_id, back.slots) == (text, text, ())


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "delimiter": ";"}, {"delimiter": "\t"}])
def test_a_sheet_comes_back_with_its_spans_and_referent(saved, tmp_path):
    done, intent_only, untouched = rows_of(sheet.write([SHOWN, sample("u2"), sample("u3")]))
    assert "2. Interstellar" in done["screen"]
    assert (done["prompt"], done["predicted_slots"]) == (
        "Which one?",
        "👩‍🚀 play 🪐 [Interstellar](Movie.name)",
    )
    path = save(tmp_path / "done.csv", [accepted(done), intent_only | {"intent": "Stop"}, untouched], **saved)
    assert read_labels(path) == [RIGHT, label("u2", "Stop")]


AWKWARD = st.text(st.sampled_from("ab1 []()\\'\"=,;\n\r\t🪐é\u00a0\u2028"), max_size=6)


@given(before=AWKWARD, inside=AWKWARD, after=AWKWARD, name=AWKWARD.filter(bool))
def test_any_text_and_id_survive_a_sheet(before, inside, after, name, tmp_path_factory):
    span = LabelledSpan("a)b", len(before), len(before) + len(inside) + 2)
    said = sample(name, f"{before}x{inside}x{after}", slots=[msgspec.structs.astuple(span)])
    path = save(tmp_path_factory.getbasetemp() / "any.csv", list(map(accepted, rows_of(sheet.write([said])))))
    assert read_labels(path) == [label(name, slots=(span,), referent=None)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"slots": "play [Dune](Movie.name)"}, "line 2: slots must be the text"),
        ({"referent": "3"}, "one of the 2 items"),
        ({"referent": "1.2"}, "one of the 2 items"),
        ({"intent": ""}, "no intent"),
        ({"device_id": ""}, "device_id"),
    ],
)
def test_a_wrong_row_is_named(change, cause, tmp_path):
    (row,) = rows_of(sheet.write([SHOWN]))
    with pytest.raises(UserError, match=cause):
        read_labels(save(tmp_path / "done.csv", [accepted(row) | change]))


def test_label_studios_config_shows_what_each_task_holds(starter):
    config, task = ElementTree.fromstring(label_studio.config(starter.spec)), label_studio.task(SHOWN)
    shown = {value[1:] for tag in config.iter() if (value := tag.get("value", "")).startswith("$")}
    assert {"screen", "prompt", "text"} <= shown <= task["data"].keys()
    assert {r["from_name"] for r in task["predictions"][0]["result"]} <= {
        tag.get("name") for tag in config.iter()
    }
    for view in config.iter("View"):  # Label Studio refuses these two side by side.
        assert not {"intent_only", "referent"} <= {tag.get("name") for tag in view}
    priced = label_studio.task(sample("u", screen=(Item("i", "Deal", "$text"),)))["data"]
    assert "$text" in priced["screen"] and "$" not in str(priced["items"])
    assert "PlayAction<Movie>" in {choice.get("value") for choice in config.iter("Choice")}


@pytest.mark.parametrize(
    "selected",
    [{}, {"start": 14, "end": 26}, {"start": 10, "text": " Interstellar"}],
    ids=["code points", "UTF-16 units", "with a space"],
)
def test_label_studios_spans_survive_emoji(selected, tmp_path):
    task = label_studio.task(SHOWN)
    results = task["predictions"][0]["result"]
    results[1]["value"] |= selected
    assert read_labels(annotated(tmp_path / "export.json", task, [], results)) == [RIGHT]


def test_label_studios_skipped_tasks_and_other_exports_are_not_labels(tmp_path):
    task = label_studio.task(SHOWN)
    with pytest.raises(UserError, match="has no labels"):
        read_labels(
            annotated(tmp_path / "export.json", task, task["predictions"][0]["result"], was_cancelled=True)
        )
    (tmp_path / "min.json").write_text(json.dumps([task["data"] | {"intent": "Play"}]))
    with pytest.raises(UserError, match="not JSON-MIN"):
        read_labels(str(tmp_path / "min.json"))


def test_the_whole_loop_through_files(tmp_path):
    samples = "--samples", write_records(tmp_path / "s.jsonl", [SHOWN, sample("u2"), SHOWN])
    labels, todo = tmp_path / "labels.jsonl", tmp_path / "todo.csv"
    assert deixis("samples", "export", *samples, "--out", todo).stderr == "exported 2 samples\n"
    save(todo, [accepted(row) if row["screen"] else row for row in rows_of(todo.read_bytes())])
    assert "may hold labels" in deixis("samples", "export", *samples, "--out", todo).stderr
    assert deixis("labels", "import", todo, "--out", labels).returncode == 0
    assert json.loads(labels.read_text())["labelled_at"] > 10**12
    assert "being read" in deixis("report", *samples, "--labels", labels, "--html", labels).stderr
    (left,) = json.loads(deixis("samples", "export", *samples, "--labels", labels).stdout)
    assert left["data"]["utterance_id"] == "u2"
    deixis("samples", "examples", *samples, "--labels", labels, "--out", tmp_path / "examples.jsonl")
    (example,) = read_examples(str(tmp_path / "examples.jsonl"))
    assert (example.text, example.slots, example.referent) == (TEXT, (SPAN,), "m2")
    assert (example.screen, example.prompt.text) == (SHOWN.screen, "Which one?")
