import gzip

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model

from models.errors import UserError
from models.training.vectors import load_vectors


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
