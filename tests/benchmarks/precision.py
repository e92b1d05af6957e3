"""`make bench-precision`: the starter model's F1 on each back end, beside torch at single precision."""

import sys
from pathlib import Path

import numpy as np
import torch

from models import tables
from models.backends.cpu import CpuBackend
from models.backends.cuda import load_network
from models.bundle import STARTER, Bundle
from models.evaluation import evaluate
from models.model import Model
from models.starter.public import everyday_sets
from tests.support.batches import tensors

MOST_GAP = 0.001


class TorchBackend(CpuBackend):
    def __init__(self, bundle):
        self._network = load_network(bundle)

    def outputs(self, batch):
        return [part.numpy() for part in self._network(*tensors(batch))]


def f1(model, examples):
    figures = evaluate(examples, model.predict(examples))["all"]
    return np.array([figures.intent_f1.micro, figures.slot_f1.micro or 0])


def main(data):
    bundle = Bundle.load(STARTER)
    exact = Model(bundle.name, bundle.spec, TorchBackend(bundle))
    served = {
        device: Model.open(bundle, device) for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]
    }
    rows, gaps = [["F1 less torch's, in points", "", "intent", "slot"]], []
    for name, examples in everyday_sets(data).items():
        wanted = f1(exact, examples)
        for device, model in served.items():
            gaps.append(f1(model, examples) - wanted)
            rows.append([name, model.backend.device, *(f"{100 * gap:+.3f}" for gap in gaps[-1])])
            assert model.backend.device == device
    print(tables.aligned(rows, left=2))
    assert np.abs(gaps).max() <= MOST_GAP


if __name__ == "__main__":
    main(Path(sys.argv[1]))
