import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from models.errors import UserError
from models.readers import read_examples

PLAY = ("play Amélie now", "play", [("title", "Amélie")])
AGREE = ("sure", "yes", [])
JSONL = """\
{"text": "play Amélie now", "intent": "play", "slots": [{"label": "title", "start": 5, "end": 11}]}
{"text": "sure", "intent": "yes", "slots": []}
"""
RASA_JSON = """\
{"rasa_nlu_data": {"common_examples": [
  {"text": "play Amélie now", "intent": "play",
   "entities": [{"start": 5, "end": 11, "entity": "title", "value": "Amélie"}]},
  {"text": "sure", "intent": "yes"}
]}}
"""
RASA_YAML = """\
version: "3.1"
nlu:
- intent: play
  examples: |
    - play [Amélie](title) now
- intent: yes
  examples:
  - text: |
      sure
    metadata: {sentiment: good}
"""
CSV = "text,intent\nplay Amélie now,play\nsure,yes\n"
BIO = {"seq.in": "play  Amélie now \nsure\n", "seq.out": "O B-title O \nO\n", "label": "play\nyes\n"}
SAVED = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def bio(changes, save=str.encode):
    for name, text in (BIO | changes).items():
        if text is not None:
            write(f"bio/{name}", save(text))
    return "bio"


def yml(*examples):
    return "nlu:\n- intent: go\n  examples: |\n" + "".join(f"    {example}\n" for example in examples)


def line(text, *spans, **fields):
    slots = [{"label": "x", "start": start, "end": end} for start, end in spans]
    return json.dumps({"text": text, "intent": "go", "slots": slots, **fields}) + "\n"


def read(*paths, to_learn=True):
    return [
        (e.text, e.intent, None if e.slots is None else [(s.label, e.text[s.start : s.end]) for s in e.slots])
        for e in read_examples(*paths, to_learn=to_learn)
    ]


def refusal(path):
    with pytest.raises(UserError) as error:
        read(path)
    return str(error.value)


@pytest.mark.parametrize("saved", SAVED)
def test_every_format_gives_the_same_examples_however_it_was_saved(saved, caplog):
    save = SAVED[saved]
    for name, text in [("a.jsonl", JSONL), ("a.json", JSONL), ("b.json", RASA_JSON), ("a.yml", RASA_YAML)]:
        assert read(write(name, save(text))) == [PLAY, AGREE]
        assert read(write(f"{name}.gz".upper(), gzip.compress(save(text)))) == [PLAY, AGREE]
    assert read(bio({}, save)) == [PLAY, AGREE]
    assert read(write("a.csv", save(CSV))) == [(*PLAY[:2], None), (*AGREE[:2], None)]
    assert not caplog.messages


def test_json_on_one_line_is_told_apart_by_its_keys():
    assert read(write("a.json", RASA_JSON.replace("\n", ""))) == [PLAY, AGREE]
    assert read(write("a.json", JSONL.splitlines()[0])) == [PLAY]


def test_standard_input_is_json_lines(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(JSONL.encode())))
    assert read("-") == [PLAY, AGREE]


@pytest.mark.parametrize(
    "table",
    [
        'text,intent\n"yes, please",yes\n',
        " Intent ; TEXT \n;;\nyes;yes, please\n;\n",
        "sep=;\ntext;intent\nyes, please;yes;\n",
        "id\tUtterance\tLabel\tnotes\n1\tyes, please\tyes\t\n",
        'category, intent, text\nchat, yes, "yes, please"\n',
        "text;intent;;\ryes, please;yes\r",
        "Our data\n\ntext;intent\nyes, please;yes\ntext;intent\n",
    ],
)
def test_tables_as_spreadsheets_and_people_write_them(table):
    assert read(write("a.csv", table)) == [("yes, please", "yes", None)]


def test_a_quoted_cell_keeps_its_newline():
    assert read(write("a.csv", 'text,intent\r\n"go\r\non",go\r\n')) == [("go\non", "go", None)]


@pytest.mark.parametrize(
    "annotation",
    [
        "(city)",
        "(city:Rome)",
        '{"entity": "city", "role": "to", "value": "a } in it"}',
        '[{"entity": "city"}, {"entity": "place"}]',
    ],
)
def test_rasa_annotations(annotation):
    path = write("a.yml", yml(f"- [sic] to [Roma]{annotation} on [Monday](day)"))
    assert read(path) == [("[sic] to Roma on Monday", "go", [("city", "Roma"), ("day", "Monday")])]


def test_one_warning_says_what_rasa_data_was_not_kept(caplog):
    text = yml("- hi", "# old", '- to [NYC][{"entity": "a", "role": "to", "value": "NY"}, {"entity": "b"}]')
    read(write("a.yml", text + "- lookup: city\n  examples: |\n    - Rome\n"), write("b.yml", "rules: []"))
    (warning,) = caplog.messages
    assert warning.splitlines() == [
        "comments among the examples, skipped: 1 (first: a.yml, line 5)",
        "entities whose value is not their span's text, read as the span: 1 (first: a.yml, line 6)",
        "entities with a role or group, read as the entity alone: 1 (first: a.yml, line 6)",
        "further entities on the same span, where only the first is kept: 1 (first: a.yml, line 6)",
        "Rasa synonyms, regexes and lookup tables, not used: 1 (first: a.yml, line 7)",
        "YAML with no `nlu:` list, not used: 1 (first: b.yml, line 1)",
        "files with no examples: 1 (first: b.yml)",
    ]


def test_yaml_is_neither_constructed_nor_expanded():
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(80))
    call = "b: !!python/object/apply:os.mkdir [made]\n"
    assert read(write("a.yml", bomb + call + yml("- hi"))) == [("hi", "go", [])]
    assert not Path("made").exists()


def test_pyyaml_is_imported_only_for_yaml():
    code = "import sys, models.readers; sys.exit('yaml' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("tags", ["B-x I-x B-x O", "B-x E-x S-x O", "B-x L-x U-x O", "I-x I-x B-x o"])
def test_tagging_schemes(tags):
    folder = bio({"seq.in": "new york paris please", "seq.out": tags, "label": "go"})
    assert read(folder) == [("new york paris please", "go", [("x", "new york"), ("x", "paris")])]


REFUSED = [
    ("a.csv", "text,notes\nhi,x\n", "line 1: the header has no intent column"),
    ("a.csv", "hi,greet\n", "line 1: the header has no text column"),
    ("a.csv", "text,label,category\nhi,a,b\n", "line 1: columns 2 (label) and 3 (category)"),
    ("a.csv", 'text,intent\n"a\nb",go\n\nhi, \n', "line 5: the intent is empty"),
    ("a.csv", "text,intent\nyes, please,yes\n", "line 2: the header has 2 columns and this row has 3"),
    ("a.csv", "text,intent,notes\nyes, please,yes,\n", "line 2: the header has 3 columns"),
    ("a.csv", "text,intent\nhi\n", "line 2: the header has 2 columns and this row has 1"),
    ("a.csv", 'text,intent\n"hi,greet\nbye,leave\n', "line 2: a quote is not closed"),
    ("a.csv", f"text,intent\n{'a' * 2001},go\n", "line 2: Expected `str` of length <= 2000"),
    ("a.csv", CSV.encode("cp1252"), "line 2: not UTF-8"),
    ("a.csv", CSV.encode("utf-16"), "is UTF-16"),
    ("a.csv", "text,intent".encode("utf-16-le"), "as in UTF-16"),
    ("a.csv", b"PK\x03\x04\xff", "is a spreadsheet"),
    ("a.csv", gzip.compress(CSV.encode()), "is gzipped"),
    ("a.csv.gz", CSV, "cannot read"),
    ("a.csv", "text,intent\n", "there are no examples"),
    ("a.XLSX", b"PK", "is a spreadsheet: save it as CSV"),
    ("a.json", "", "there are no examples"),
    ("a.json", JSONL + "{\n", "line 3"),
    ("a.json", '{"train": [["hi", "greet"]]}', "is neither Rasa's JSON"),
    ("a.json", '[\n{"text": "hi", "intent": "greet"}\n]', "is neither Rasa's JSON"),
    ("a.json", RASA_JSON.replace("]},", "]}"), "line 4: JSON is malformed"),
    ("a.json", RASA_JSON.replace(', "intent": "yes"', ""), "line 4, example 2: Object missing"),
    ("a.json", RASA_JSON.replace("11", "99"), "line 2, example 1: slot 5..99 is not within"),
    ("a.json", RASA_JSON.encode("utf-16"), "is UTF-16"),
    ("a.json", '{"a":' * 1_000_000, "nested too deeply"),
    ("a.yml", yml("- hi", "there"), "line 5: an example starts with `- `"),
    ("a.yml", yml("- to [Rome](city"), "line 4: a broken annotation"),
    ("a.yml", yml("- to [Rome]{entity: city}"), "line 4: expected an annotation"),
    ("a.yml", yml('- to [Rome]{"role": "to"}'), "missing required field `entity`"),
    ("a.yml", yml(f"- to [Rome]({'x' * 257})"), "line 4: Expected `str` of length <= 256"),
    ("a.yml", yml("- hi", "- ho").replace("|", ">"), "line 3: expected `examples: |`"),
    ("a.yml", yml("- hi") + yml("- ho"), "line 5: a second `nlu:`"),
    ("a.yml", yml("- hi", "- \x07"), "line 5: YAML does not allow U+0007"),
    ("a.yml", "nlu:\n\t- intent: go\n", "line 2: not valid YAML: indent with spaces"),
    ("a.yml", "nlu:\n- intnet: go\n", "line 2: expected `intent`"),
    ("a.yml", "nlu:\n- &a {intent: go, examples: [hi]}\n- *a\n", "line 2: an alias repeats"),
    ("a.yml", "nlu: " + "[ " * 50 + "]" * 50, "line 1: nested too deeply"),
    ("a.jsonl", line("hi") + line("go  on", (2, 4)), "line 2: slot x 2..4 ('  ') touches no token"),
    ("a.jsonl", JSONL.replace("\n", "\r"), "end lines with LF or CRLF"),
    ("a.jsonl", line("at 5pm", (4, 6), (3, 4)), "share the token '5pm'"),
    ("a.jsonl", line("that", referent="m1"), "line 1: the referent 'm1' is not"),
]


@pytest.mark.parametrize(("name", "content", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_a_refusal_names_the_file_and_the_cause(name, content, cause):
    message = refusal(write(name, content))
    assert name in message and cause in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"seq.out": "O B-title\nO\n"}, "seq.out, line 1: 2 tags for the 3 words"),
        ({"seq.out": "O title O\nO\n"}, "seq.out, line 1: 'title' is not a tag"),
        ({"label": "\nyes\n"}, "label, line 1: blank or missing"),
        ({"label": "play\n"}, "label, line 2: blank or missing"),
        ({"label": None}, "label: No such file"),
        ({"seq.in": None}, "not a BIO one"),
    ],
)
def test_a_broken_bio_folder_is_refused(changes, cause):
    assert cause in refusal(bio(changes))


def test_a_path_beside_a_bio_folder_points_to_it():
    bio({})
    assert refusal(".").endswith("give one of bio")
    assert refusal("bio/seq.in").endswith("give the folder, bio")


def test_training_is_told_of_spans_off_an_edge_and_of_examples_with_no_word(caplog):
    lines = line("?!") + line("two films", (4, 8)) + line("at 5pm", (4, 6)) + line("go on", (2, 5))
    assert len(read(write("a.jsonl", lines))) == 3
    assert caplog.messages[0].splitlines() == [
        "examples with no word, not trained on: 1 (first: a.jsonl, line 1)",
        "slots that start or end inside a word, learned with the whole word: 2 (first: a.jsonl, line 2)",
        "slots that start or end with white space, learned without it: 1 (first: a.jsonl, line 4)",
    ]


def test_evaluation_keeps_what_training_could_not_learn(caplog):
    path = write("a.jsonl", line("?!") + line("at 5pm", (3, 4), (4, 6), referent="m1"))
    assert len(read(path, to_learn=False)) == 2
    assert not caplog.messages


def test_a_dialogue_id_holds_only_within_its_file():
    turns = line("hi", dialogue=1) + line("bye", dialogue=1) + line("alone")
    a, b, alone, c, d, _ = (e.dialogue for e in read_examples(write("a", turns), write("b", turns)))
    assert a == b != c == d and alone is None
