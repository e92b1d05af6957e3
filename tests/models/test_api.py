from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from models.api import Interpreter, UserError
from tests.support.events import FILMS


@pytest.fixture(scope="module")
def interpreter():
    return Interpreter(device="cpu")


def test_it_answers_as_the_model_does_from_any_number_of_threads(interpreter, starter, generated):
    examples = msgspec.to_builtins(generated[:400])
    with ThreadPoolExecutor(4) as threads:
        parts = threads.map(interpreter.predict_many, [examples[n : n + 20] for n in range(0, 400, 20)])
    assert [answer for part in parts for answer in part] == starter.predict(generated[:400])
    assert interpreter.predict("play the second one", screen=FILMS).referent.id == "m2"
    assert interpreter.predict_many([]) == []


@pytest.mark.parametrize(
    ("text", "context", "cause"),
    [
        ("x" * 2001, {}, "2000"),
        (None, {}, "text"),
        ("\ud800", {}, "surrogate"),
        ("hi", {"screen": [{"id": "1"}]}, "type"),
        ("hi", {"screen": object()}, "object"),
        ("hi", {"scren": []}, "scren"),
    ],
    ids=range(6),
)
def test_a_bad_request_is_refused_with_its_cause(interpreter, text, context, cause):
    with pytest.raises(UserError, match=cause):
        interpreter.predict(text, **context)
