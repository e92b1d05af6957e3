import os

import pytest
import torch
from hypothesis import settings

from models.model import Model
from models.starter.generator import Generator

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Read when the kernels are first imported.


@pytest.fixture(scope="session")
def starter():
    return Model.load(device="cpu")


@pytest.fixture(scope="session")
def generated():
    """Generated requests of many lengths, with and without screens."""
    generator = Generator(["Night Train", "A Very Long Engagement in the Middle of the Long Winter"], seed=7)
    return [generator.example() for _ in range(1500)]
