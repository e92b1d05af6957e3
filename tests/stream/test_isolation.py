"""One request that the model fails on costs its batch nothing else."""

import pytest

from stream.core.events import Utterance
from stream.core.health import Watch
from stream.core.isolation import predict_apart
from stream.core.join import Context, Joined


def requests(texts):
    return [Joined(Utterance(text, "d1", 0, text, None, 0, 0), text, Context("none", None)) for text in texts]


def failing_when(condition):
    def predict(batch):
        if condition(texts := [request.text for request in batch]):
            raise MemoryError
        return texts

    return predict


@pytest.mark.parametrize("texts", ["x", "xa", "abxcdefxx", "xxxx"])
def test_only_the_requests_that_raise_are_set_aside(texts):
    results = predict_apart(failing_when(lambda batch: "x" in batch), requests(texts))
    assert ["x" if isinstance(result, MemoryError) else result for result in results] == list(texts)
    assert "x" not in results


def test_a_batch_that_is_too_large_or_a_passing_error_loses_nothing():
    assert predict_apart(failing_when(lambda batch: len(batch) > 2), requests("abcde")) == list("abcde")
    once = iter([True])
    assert predict_apart(failing_when(lambda batch: next(once, False)), requests("a")) == ["a"]


def test_a_model_that_fails_on_everything_is_not_blamed_on_the_requests():
    with pytest.raises(MemoryError):
        predict_apart(failing_when(bool), requests("abc"))


def test_only_what_has_work_and_stands_still_is_stuck():
    watch = Watch()
    for tick in range(4):
        watch.tick({"moving": tick, "still": 7} | ({"idle once": 7} if tick != 1 else {}))
    assert (watch.stuck(3), watch.stuck(4)) == (["still"], [])
