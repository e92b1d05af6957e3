"""ONNX Runtime on one core."""

from collections.abc import Iterable, Iterator

import onnxruntime

from models.backends import Scores
from models.features import Batch


class CpuBackend:
    device = "cpu"
    batch_rows = 128  # More falls out of the processor's cache, and pads more.

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It would keep a plan for every shape of batch.
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, batches: Iterable[Batch]) -> Iterator[Scores]:
        for batch in batches:
            inputs = {name: getattr(batch, name) for name in self._inputs}
            yield Scores(*self._session.run(Scores._fields, inputs))
