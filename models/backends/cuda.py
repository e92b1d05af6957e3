"""The bundle's network on an NVIDIA GPU: fused kernels, replayed as CUDA graphs.

Batches are padded to the smallest shape, doubled along each side as needed, so a few graphs serve them
all. Each graph copies its batch from a pinned buffer, runs, and copies the scores back to another, while
the host prepares the next batch.

If the card fails, the batch in hand and every later one is served by the fallback, and the log says so.
"""

import functools
import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import onnx
import torch
from torch import Tensor

from models.backends import Backend, Scores
from models.backends.kernels import fuse, read_scores
from models.bundle import Bundle
from models.features import Batch
from models.format_1 import migrate_weights
from models.network import Network, WordTable

log = logging.getLogger("deixis.model")

_Shape = tuple[int, ...]  # Rows, tokens, items, name tokens.
_SMALLEST = (64, 8, 5, 4)
_GRAPHS_KEPT = 128


def load_network(bundle: Bundle) -> Network:
    """The torch network, with the weights of the bundle's ONNX graph."""
    stored = onnx.load_from_string(bundle.graph).graph.initializer
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in stored}
    network = Network(bundle.spec, WordTable(torch.tensor(weights["embed.vectors"])))
    state = network.state_dict()
    if bundle.format == 1:
        weights = {name: np.zeros(state[name].shape) for name in state} | migrate_weights(
            weights, bundle.spec
        )
    network.load_state_dict({name: torch.tensor(weights[name]) for name in state})
    return network.eval().requires_grad_(False)


def _padded_shape(batch: Batch) -> _Shape:
    sizes = (*batch.words.shape, *batch.names.shape[1:])
    return tuple(
        least << ((size - 1) // least).bit_length() for size, least in zip(sizes, _SMALLEST, strict=True)
    )


def _split(buffer: Tensor, shapes: list[_Shape]) -> list[Tensor]:
    parts = buffer.split_with_sizes([math.prod(shape) for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


class _Graph:
    """The network captured for one shape of batch, with its buffers."""

    def __init__(self, network: Network, shape: _Shape, pool: "torch.cuda._POOL_HANDLE") -> None:
        rows, tokens, items, name = shape
        inputs: list[_Shape] = [(rows, tokens), (rows,), (rows, tokens), (rows, items), (rows, items, name)]
        outputs: list[_Shape] = [(rows,), (rows,), *[(rows, tokens)] * 3]
        upload, download = (
            torch.zeros(sum(map(math.prod, shapes)), dtype=torch.int32, pin_memory=True)
            for shapes in (inputs, outputs)
        )
        self._inputs = [part.numpy() for part in _split(upload, inputs)]
        self._outputs = [part.numpy() for part in _split(download, outputs)]

        def compute() -> None:
            words, lengths, *context = _split(upload.to("cuda", non_blocking=True), inputs)
            intents, by_token = network(words, lengths, *context)
            scores = read_scores(intents, by_token, lengths)
            download.copy_(
                torch.cat([part.flatten().view(torch.int32) for part in scores]), non_blocking=True
            )

        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.current_stream()
        with torch.cuda.stream(_capturing_stream()):
            compute()  # Compiling and library set-up cannot be captured.
            torch.cuda.synchronize()
            self._graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                compute()
            finally:
                self._graph.capture_end()

    def start(self, batch: Batch) -> None:
        for buffer, values in zip(self._inputs, batch, strict=True):
            if buffer.shape != values.shape:
                buffer.fill(0)
            buffer[tuple(map(slice, values.shape))] = values
        self._graph.replay()

    def finish(self, batch: Batch) -> Scores:
        self._stream.synchronize()
        rows, tokens = batch.words.shape
        intents, intent_confidences, tags, tag_confidences, pointing = self._outputs
        return Scores(
            intents[:rows].copy(),
            intent_confidences[:rows].view(np.float32).copy(),
            tags[:rows, :tokens].copy(),
            tag_confidences[:rows, :tokens].view(np.float32).copy(),
            pointing[:rows, :tokens].view(np.float32).copy(),
        )


@functools.cache
def _capturing_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


class CudaBackend:
    def __init__(self, network: Network, fallback: Backend) -> None:
        """`network` is already on the card."""
        self.device = "cuda"
        self.batch_rows = 1024
        self._fallback = fallback
        self._network = network
        self._graphs: dict[_Shape, _Graph] = {}
        self._graph(_SMALLEST)  # Proves that the kernels compile and run here.

    @classmethod
    def open(cls, bundle: Bundle, fallback: Backend) -> Self:
        if not torch.cuda.is_available():
            raise RuntimeError("torch finds no usable GPU")
        return cls(fuse(load_network(bundle).cuda()), fallback)

    def run(self, batches: Iterable[Batch]) -> Iterator[Scores]:
        batches = iter(batches)
        unanswered: list[Batch] = []
        if self.device == "cuda":
            try:
                yield from self._overlapped(batches, unanswered)
            except RuntimeError as error:  # Running out of memory and losing the card are both this.
                log.error("the GPU failed, so the model is now served on the CPU: %s", error)
                self.device, self.batch_rows = self._fallback.device, self._fallback.batch_rows
        yield from self._fallback.run(itertools.chain(unanswered, batches))

    def _overlapped(self, batches: Iterator[Batch], unanswered: list[Batch]) -> Iterator[Scores]:
        """The caller decodes one batch, and pads another, while the card runs the one between."""
        running: _Graph | None = None
        for batch in batches:
            unanswered.append(batch)
            scores = running.finish(unanswered[0]) if running else None
            running = self._graph(_padded_shape(batch))
            running.start(batch)
            if scores:
                del unanswered[0]
                yield scores
        if running:
            scores = running.finish(unanswered[0])
            del unanswered[0]
            yield scores

    def _graph(self, shape: _Shape) -> _Graph:
        if shape not in self._graphs:
            if len(self._graphs) in (0, _GRAPHS_KEPT):
                # One graph runs at a time, so they can share their working memory.
                self._graphs, self._pool = {}, torch.cuda.graph_pool_handle()
            self._graphs[shape] = _Graph(self._network, shape, self._pool)
        return self._graphs[shape]
