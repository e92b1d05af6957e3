"""The network's inputs, for tests that go round `Model`."""

import numpy as np
import torch

from models.features.featurizer import Featurizer


def batch_of(spec, requests):
    featurize = Featurizer(spec)
    return featurize.batch(featurize(requests), np.arange(len(requests)))[0]


def tensors(batch):
    return [torch.tensor(array) for array in batch]
