"""Times the GPU back end: `python -m tests.benchmarks.gpu [EXAMPLES]`, or `make bench-gpu`.

First, ids on the host to labels on the host, against cuDNN's LSTM at half precision (no peepholes) in the
same network and the same CUDA graphs. Then text to results, against the CPU back end.
"""

import statistics
import sys
import time

import numpy as np
import torch
from msgspec.structs import replace
from torch import nn

from models.backends.cpu import CpuBackend
from models.backends.cuda import CudaBackend
from models.backends.kernels import fuse
from models.bundle import STARTER, Bundle
from models.examples import Query
from models.features.featurizer import Batch
from models.model import Model
from models.network.whole import Network, WordTable
from models.readers import read_examples
from models.starter.generator import Generator
from tests.support.batches import batch_of

TOKENS, ITEMS, NAME_TOKENS = 8, 5, 4


class CudnnLSTM(nn.Module):
    def __init__(self, inputs, hidden):
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True, bidirectional=True)

    def forward(self, words, context, lengths):
        inputs = torch.cat([words, context[:, None].expand(-1, words.shape[1], -1)], 2)
        states, (last, _) = self.lstm(inputs.half())
        return states.float(), last.transpose(0, 1).flatten(1).float()


def contenders(spec):
    def network():
        table = WordTable(torch.randn(len(spec.words), spec.widths.word))
        return Network(spec, table).cuda().eval().requires_grad_(False)

    cudnn = network()
    cudnn.lstm = CudnnLSTM(spec.widths.word + spec.widths.context, spec.widths.hidden).cuda().half()
    fallback = CpuBackend(Bundle.load(STARTER).graph)
    networks = {"cuDNN": cudnn.eval().requires_grad_(False), "deixis": fuse(network())}
    return {name: CudaBackend(network, spec, fallback) for name, network in networks.items()}


def microseconds(runs, repeats):
    """For each of `runs`, the median of three rounds' medians. The rounds take turns."""
    rounds = {name: [] for name in runs}
    for _ in range(3):
        for name, run in runs.items():
            run()
            times = []
            for _ in range(repeats):
                start = time.perf_counter()
                run()
                times.append(time.perf_counter() - start)
            rounds[name].append(statistics.median(times))
    return {name: 1e6 * statistics.median(times) for name, times in rounds.items()}


def report(label, times):
    theirs, ours = times.values()
    cells = "".join(f"{name:>9} {time:8.0f} us" for name, time in times.items())
    print(f"{label:28}{cells}{theirs / ours:8.2f}x", flush=True)


def ids_to_labels(spec):
    rng = np.random.default_rng(0)
    backends = contenders(spec)
    for rows in (1, 64, 1024, 8192):
        batch = Batch(
            rng.integers(1, len(spec.words), (rows, TOKENS), np.int32),
            np.full(rows, TOKENS, np.int32),
            np.zeros((rows, TOKENS), np.int32),
            rng.integers(1, len(spec.item_types), (rows, ITEMS), np.int32),
            rng.integers(1, len(spec.words), (rows, ITEMS, NAME_TOKENS), np.int32),
            *batch_of(spec, [Query("a")] * rows)[5:],
        )
        runs = {name: lambda b=backend, x=batch: list(b.run([x])) for name, backend in backends.items()}
        report(f"{spec.widths.hidden} units, batch {rows}", microseconds(runs, 100))
    assert all(backend.device == "cuda" for backend in backends.values())


def text_to_results(requests):
    models = {device: Model.load(STARTER, device) for device in ("cpu", "cuda")}
    for rows in (1, 4, 16, 64, 256, 2048):
        parts = [requests[start : start + rows] for start in range(0, 2048, rows)][:64]
        runs = {name: lambda m=model, p=parts: list(map(m.predict, p)) for name, model in models.items()}
        report(f"text, batch {rows}", {name: t / len(parts) for name, t in microseconds(runs, 5).items()})
    assert models["cuda"].backend.device == "cuda"


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    starter = Bundle.load(STARTER).spec
    for widths in (starter.widths, replace(starter.widths, hidden=128)):
        ids_to_labels(replace(starter, widths=widths))
    generator = Generator(["Some Title"], seed=1)
    text_to_results(
        read_examples(*sys.argv[1:]) if sys.argv[1:] else [generator.example() for _ in range(2048)]
    )
