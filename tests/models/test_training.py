import gzip
from collections import Counter

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model

from models.bundle import Spec, Widths
from models.errors import UserError
from models.examples import Example, Query
from models.features import RESERVED_WORDS
from models.model import Model
from models.schema import Prediction
from models.training.dataset import Dataset, set_aside_dev
from models.training.trainer import Recipe, choose_threshold, train
from models.training.vectors import load_vectors
from tests.support.events import FILMS, as_items


def spec_of(*intents):
    return Spec("cnn", Widths(), intents, (), ("Onscreen_Movie",), RESERVED_WORDS)


def test_the_seed_decides_the_bundle(generated):
    first, again, other = (
        train("m", generated[:200], None, {}, Recipe(seed=seed, epochs=1, least_steps=5), "cpu")
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first.graph != other.graph


def test_pretrained_vectors_carry_over_to_unseen_words_and_training_stops_early(tmp_path, capsys):
    rng = np.random.default_rng(0)
    centres = {"food": rng.normal(size=20), "city": rng.normal(size=20)}
    vectors = {
        f"{kind}{n}": (c + 0.3 * rng.normal(size=20)).astype("f4")
        for kind, c in centres.items()
        for n in range(40)
    }
    examples = [Example(f"find {kind}{n}", intent=kind, slots=()) for kind in centres for n in range(30)]
    bundle = train("m", examples, None, vectors, Recipe(patience=2, least_steps=30), "cpu")
    bundle.save(tmp_path)
    unseen = [(kind, Query(f"find {kind}{n}")) for kind in centres for n in range(30, 40)]
    assert [p.intent for p in Model.load(tmp_path).predict([q for _, q in unseen])] == [
        kind for kind, _ in unseen
    ]
    assert bundle.spec.variant == "baseline"
    progress = capsys.readouterr().err
    assert "epoch  3" in progress
    assert "epoch 10" not in progress


def test_half_of_the_non_contextual_examples_get_a_random_screen():
    intents = ("own", "everyday", "ChooseAction<Thing>")
    examples = [
        Example("a", as_items(FILMS) if i == "own" else None, intent=i) for i in intents for _ in range(1000)
    ]
    with_screen = Counter()
    for batch in Dataset(examples, spec_of(*intents)).epoch(64, np.random.default_rng(0)):
        with_screen.update(batch.intents[batch.inputs.types.any(axis=1)].tolist())
    assert (with_screen[0], with_screen[2]) == (1000, 0)
    assert 450 < with_screen[1] < 550


def test_dev_takes_whole_dialogues_and_never_a_rare_intent():
    examples = [Example("a", intent="common", dialogue=n // 4) for n in range(400)] + [
        Example("b", intent="rare")
    ] * 3
    training, dev = set_aside_dev(examples, seed=0)
    assert 40 <= len(dev) <= 44
    assert len(training) + len(dev) == len(examples)
    assert {e.intent for e in dev} == {"common"}
    assert not {e.dialogue for e in dev} & {e.dialogue for e in training}


@pytest.mark.parametrize(
    ("wanted", "threshold"), [("babaaaba", 0.15), ("bbabbaaa", 0.5), ("abaaaaaa", 0), ("bbbaaaaa", 0.35)]
)
def test_the_threshold_refuses_what_is_mostly_wrong(wanted, threshold):
    dev = [Example("", intent=intent) for intent in wanted]
    predictions = [Prediction("a", tenths / 10, (), None) for tenths in range(1, 9)]
    assert choose_threshold(dev, predictions) == threshold


@pytest.mark.parametrize("form", ["binary", "text", "glove", "gzip"])
def test_vector_files_are_read_in_each_format(tmp_path, form):
    keyed = KeyedVectors(3)
    keyed.add_vectors(["Café", "cafe", "two_words", "tea"], np.arange(12, dtype="f4").reshape(4, 3) - 0.5)
    path = tmp_path / "vectors"
    keyed.save_word2vec_format(path, binary=form in ("binary", "gzip"), write_header=form != "glove")
    if form == "gzip":
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    vectors = load_vectors(path.with_suffix(".gz") if form == "gzip" else path)
    assert {word: v.tolist() for word, v in vectors.items()} == {
        "cafe": [-0.5, 0.5, 1.5],
        "tea": [8.5, 9.5, 10.5],
    }


def test_fasttext_is_read_and_a_pickle_is_not(tmp_path):
    model = FastText([["green", "tea"]], vector_size=4, min_count=1, bucket=10)
    save_facebook_model(model, str(tmp_path / "fast.bin"))
    np.testing.assert_allclose(load_vectors(tmp_path / "fast.bin")["tea"], model.wv["tea"], rtol=1e-5)
    model.wv.save(str(tmp_path / "native.kv"))
    with pytest.raises(UserError, match="pickle"):
        load_vectors(tmp_path / "native.kv")
