"""The manual's commands and programs run, its links lead somewhere, and its generated parts are current."""

import gzip
import re
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest

from docs import generate
from tests.support import bundles
from tests.support.deployment import Deployment, write_lines
from tests.support.events import prompt, screen, utterance
from tests.support.manual import ROOT, blocks, run_page
from tests.support.servers import INSTALL

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SECURED = ROOT / "docs" / "security.md"  # test_secured_kafka runs it.


def test_the_generated_parts_are_current():
    made = generate.files()
    assert {path: path.read_bytes() for path in made} == made, "run `make docs`"
    assert set((ROOT / "docs" / "schemas").iterdir()) <= made.keys()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"`[^`]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.fixture(scope="module")
def live(kafka, redis_url, tmp_path_factory):
    """A worker that has answered simulated traffic, some of it labelled."""
    if not hasattr(kafka, "admin"):
        pytest.skip(f"needs a real Kafka: {INSTALL}")
    folder = tmp_path_factory.mktemp("manual")
    bundles.variation(folder / "served")
    with closing(Deployment(kafka, redis_url, folder)) as deployment:
        deployment.environment |= {"DEIXIS_SAMPLE_RATE": "1", "DEIXIS_TALLY_EVERY_S": "1"}
        deployment.environment["DEIXIS_MODEL"] = str(folder / "served")
        deployment.create_topics()
        deployment.start()
        deployment.run("simulate", "--send", "--rate", 300, "--seconds", 1)
        yield deployment


def supply(folder, page, generated):
    """The files that a reader would have."""
    examples, text = msgspec.to_builtins(generated[:250]), page.read_text(encoding="utf-8")
    for name in ("examples", "a", "test", "dev"):
        write_lines(folder / f"{name}.jsonl", examples)
    write_lines(folder / "dialogues.jsonl", [each | {"dialogue": n // 3} for n, each in enumerate(examples)])
    for name, event in (
        ("utterances", utterance("u", 2)),
        ("screens", screen("s", 0)),
        ("prompts", prompt(1)),
    ):
        write_lines(folder / f"{name}.jsonl", [event])
    for name in ("b", "more"):
        (folder / f"{name}.csv").write_text("text,intent\nhello there,Greet\ngood night,Leave\n")
    (folder / "nlu.yml").write_text("nlu:\n- intent: Greet\n  examples: |\n    - hi\n    - hey you\n")
    for part in ("train", "dev"):
        (bio := folder / "snips" / part).mkdir(parents=True)
        for name, line in (("seq.in", "play dune"), ("seq.out", "O B-title"), ("label", "Play")):
            (bio / name).write_text(f"{line}\n" * 5)
    (folder / "vectors.bin.gz").write_bytes(
        gzip.compress(b"2 2\nplay \0\0\x80?\0\0\0\0one \0\0\0\0\0\0\x80?")
    )
    for name in ("old-model", "new-model", "my-model"):
        if name in text:
            bundles.variation(folder / name)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh") and page != SECURED], ids=lambda page: page.name
)
def test_commands(page, live, generated, tmp_path):
    supply(tmp_path, page, generated)
    assert run_page(page, tmp_path, live.environment)


def test_the_python_programs(live):
    def started(program):
        program = re.sub(r'"(asr|nlu)\.', rf'"{live.settings.namespace}.\1.', program)
        program = program.replace("localhost:9092", live.kafka.address)
        return subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True)

    producer, consumer, api = blocks(ROOT / "docs" / "integrating.md", "python")
    assert max(len(list(filter(None, program.splitlines()))) for program in (producer, consumer)) <= 10
    assert started(api).communicate()[0].startswith("PlayAction<Movie> Dune [('Ordinal.value', 'second')")
    assert started(producer).wait() == 0
    live.read([live.topics.intents["movies"]], lambda messages: any(m.key() == b"d1" for m in messages))
    reading = started(consumer)
    try:
        assert any(
            line.startswith("PlayAction<Movie> {'id': 'Dune', 'position': 2") for line in reading.stdout
        )
    finally:
        reading.kill()
