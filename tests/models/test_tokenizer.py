from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models import tokenizer
from models.bundle import Spec, Widths
from models.features import pieces
from models.features.lexicon import RESERVED_WORDS, Lexicon

AWKWARD = "aZß İ'’s1.\u0301\u200d\u00a0\u00ad\u001c\u200b\u3000\t🎬👩🏽🇫🇷東कि"
texts = st.text(AWKWARD) | st.text()


@pytest.mark.parametrize(
    ("text", "parts", "tokens"),
    [
        ("Play WALL-E!", ["Play", "WALL", "-", "E", "!"], ["play", "wall", "-", "e", "!"]),
        ("Tom’s at 4:30", ["Tom", "’s", "at", "4", ":", "30"], ["tom", "'s", "at", "4", ":", "30"]),
        ("Amélie Ame\u0301lie", ["Amélie", "Ame\u0301lie"], ["amelie", "amelie"]),
        ("İstanbul Straße ﬁve", ["İstanbul", "Straße", "ﬁve"], ["istanbul", "strasse", "five"]),
        ("👩🏽\u200d🚀🇫🇷go", ["👩🏽\u200d🚀", "🇫🇷", "go"], ["👩🏽🚀", "🇫🇷", "go"]),
        ("東京 हिन्दी МИР", ["東", "京", "हिन्दी", "МИР"], ["東", "京", "हिन्दी", "мир"]),
        ("\ufeff \u200b\x00", [], []),
    ],
)
def test_spans_index_the_text_as_sent(text, parts, tokens):
    assert [text[start:end] for start, end in tokenizer.spans(text)] == parts
    assert tokenizer.tokens(text) == tokens


@given(texts)
def test_every_letter_and_digit_is_in_exactly_one_token(text):
    covered = [index for start, end in tokenizer.spans(text) for index in range(start, end)]
    assert covered == sorted(set(covered))
    assert {index for index, character in enumerate(text) if character.isalnum()} <= set(covered)


@given(st.lists(texts | st.text("\0 a."), max_size=4))
def test_the_lexicon_reads_many_texts_as_the_tokenizer_reads_each(many):
    words = [*RESERVED_WORDS, *{token for text in many for token in tokenizer.tokens(text)}]
    read = Lexicon(Spec("cnn", Widths(), (), (), (), words))(many)
    for text, start, length in zip(many, read.words.starts, read.words.lengths, strict=True):
        own = slice(start, start + length)
        assert [words[index] for index in read.words.values[own]] == tokenizer.tokens(text)
        assert list(zip(*read.spans[:, own].tolist(), strict=True)) == tokenizer.spans(text)


@pytest.mark.parametrize(("slot_bits", "most_kept"), [(17, 1 << 20), (1, 1 << 20), (3, 100)])
@given(st.lists(st.text("ab  \0é\ud800", max_size=40) | st.text("a ", max_size=60) | texts, max_size=6))
def test_pieces_are_found_again_whatever_their_length_or_their_slot(slot_bits, most_kept, many):
    def pack(piece):
        return np.array([[len(piece), ord(letter)] for letter in f"{piece}."], np.int32).tobytes()

    with patch.multiple(pieces, _WORTH_ARRAYS=0, _SLOT_BITS=slot_bits, _MOST_KEPT=most_kept):
        table = pieces.Pieces(pack, 2)
        for text in [*many, *many, *("a" * size for size in (*range(19), *range(19)))]:
            assert table.rows(text).tobytes() == b"".join(map(pack, text.split(" ")))
