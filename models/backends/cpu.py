"""ONNX Runtime on one core."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnxruntime

from models import tagging
from models.backends import Outputs, Scores
from models.backends.batching import Batching
from models.features.featurizer import Batch


class CpuBackend:
    device = "cpu"
    batching = Batching(rows=256, overhead=200)  # More rows would fall out of the processor's cache.

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It would keep a plan for every shape of batch.
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._session.disable_fallback()
        self._session._model_bytes = None  # It kept them only to fall back with.
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, batches: Iterable[Batch]) -> Iterator[Scores]:
        return map(self.scores, batches)

    def scores(self, batch: Batch) -> Scores:
        intents, tokens, encoded = Outputs(*self.outputs(batch))
        tags = tagging.choose_tags(tokens[:, :-1], batch.lengths)
        return Scores(intents.argmax(1).astype(np.int32), intents.max(1), *tags, tokens[:, -1].T, encoded)

    def outputs(self, batch: Batch) -> list[Any]:
        return list(self._session.run(None, {name: getattr(batch, name) for name in self._inputs}))
