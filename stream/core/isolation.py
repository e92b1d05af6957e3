"""Finds the requests that a model fails on, so that the rest of their batch is still answered."""

from collections.abc import Callable, Sequence

from models.schema import Prediction
from stream.core.events import Utterance
from stream.core.join import Context, Joined

Predict = Callable[[Sequence[Joined]], Sequence[Prediction]]

_PLAIN = Joined(Utterance("", "", 0, "hello", None, 0, 0), "hello", Context("none", None))


def predict_apart(predict: Predict, requests: Sequence[Joined]) -> Sequence[Prediction | Exception]:
    """Each request's prediction, or what it raised on its own.

    A model that fails on a plain request too is to blame itself, and that error is raised.
    """
    for _ in range(2 if len(requests) == 1 else 1):
        try:
            return predict(requests)
        except Exception as error:
            failure = error
        predict([_PLAIN])
    if not (half := len(requests) // 2):
        return [failure]
    return [*predict_apart(predict, requests[:half]), *predict_apart(predict, requests[half:])]
