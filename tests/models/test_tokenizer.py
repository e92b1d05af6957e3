import pytest
from hypothesis import given
from hypothesis import strategies as st

from models import tokenizer
from models.bundle import Spec, Widths
from models.examples import Query
from models.features import Featurizer
from models.lexicon import RESERVED_WORDS

AWKWARD = "aZß İ'’s1.\u0301\u200d\u00a0\u00ad\u001c\u200b\u3000\t🎬👩🏽🇫🇷東कि"
texts = st.text(AWKWARD) | st.text()


@pytest.mark.parametrize(
    ("text", "pieces", "tokens"),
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
def test_spans_index_the_text_as_sent(text, pieces, tokens):
    assert [text[start:end] for start, end in tokenizer.spans(text)] == pieces
    assert tokenizer.tokens(text) == tokens


@given(texts)
def test_every_letter_and_digit_is_in_exactly_one_token(text):
    covered = [index for start, end in tokenizer.spans(text) for index in range(start, end)]
    assert covered == sorted(set(covered))
    assert {index for index, character in enumerate(text) if character.isalnum()} <= set(covered)


@given(texts)
def test_the_featurizers_ids_are_those_of_the_tokens(text):
    tokens = tokenizer.tokens(text)
    words = [*RESERVED_WORDS, *dict.fromkeys(tokens)]
    ids = Featurizer(Spec("cnn", Widths(), (), (), (), words))([Query(text)]).words
    assert [words[index] for index in ids.values[: ids.lengths[0]]] == tokens
