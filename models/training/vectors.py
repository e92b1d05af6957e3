"""Pretrained word vectors, read with gensim."""

from pathlib import Path

from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from gensim.utils import open as open_compressed

from models import tokenizer
from models.errors import UserError
from models.training.embedding import Vectors

_READ_AT_MOST = 500_000  # Files list the commonest words first.
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PICKLE_MAGIC = b"\x80"


def load_vectors(path: Path) -> Vectors:
    """Vectors by token, commonest first, from a word2vec (text or binary), GloVe or fastText file."""
    try:
        keyed = _read(path)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"cannot read word vectors from {path}: {error}") from None
    vectors: Vectors = {}
    for word, vector in zip(keyed.index_to_key, keyed.vectors, strict=True):
        if word and len(tokens := tokenizer.tokens(word)) == 1:
            vectors.setdefault(tokens[0], vector)
    if not vectors:
        raise UserError(f"{path} holds no word vectors")
    return vectors


def _read(path: Path) -> KeyedVectors:
    with open_compressed(str(path.absolute()), "rb") as file:
        first, second = file.readline(1 << 16), file.readline(1 << 16)
    if first.startswith(_FASTTEXT_MAGIC):
        return load_facebook_vectors(str(path.absolute()))
    if first.startswith(_PICKLE_MAGIC):
        raise ValueError("it is a pickle, which can run code; convert it with gensim's save_word2vec_format")
    has_header = len(first.split()) == 2
    is_text = not b"".join(second.split()[1:]).strip(b"0123456789+-.eE") and len(second.split()) > 1
    return KeyedVectors.load_word2vec_format(
        str(path.absolute()),
        binary=has_header and not is_text,
        no_header=not has_header,
        limit=_READ_AT_MOST,
        unicode_errors="replace",
    )
