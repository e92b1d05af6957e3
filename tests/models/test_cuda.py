"""Needs a card. Without one, test_kernels.py checks the kernels in Triton's interpreter."""

import gc
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from models.backends import cuda
from models.bundle import STARTER
from models.examples import Query
from models.model import Model
from models.schema import Item
from models.training.recipe import Recipe
from models.training.trainer import train
from models.verification import load_verified
from tests.models.test_bundle import FORMAT_1, FORMAT_2, FORMAT_3

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture
def model():
    return Model.load(device="auto")


def assert_alike(got, wanted):
    pairs = list(zip(got, wanted, strict=True))
    frames = [
        [(p.intent, p.referent, [(s.label, s.start, s.end) for s in p.slots]) for p in pair] for pair in pairs
    ]
    assert sum(a != b for a, b in frames) <= len(pairs) // 500  # Half precision may tip a near tie.
    assert max(abs(a.confidence - b.confidence) for a, b in pairs) < 0.01


def test_auto_picks_the_card_and_answers_as_the_cpu_does(model, starter, generated):
    crowded = tuple(Item(str(n), "Onscreen_Book", f"volume {n} of many") for n in range(500))
    requests = [*generated, Query("a! " * 660), Query("read the last one", crowded), Query("")]
    with ThreadPoolExecutor(1) as elsewhere:  # As in the worker.
        assert_alike(elsewhere.submit(model.predict, requests).result(), starter.predict(requests))
    assert model.backend.device == "cuda"


def test_a_result_does_not_depend_on_its_batch(model, generated):
    together = model.predict(generated)
    chosen = random.Random(0).sample(range(len(generated)), 500)
    assert_alike([model.predict([generated[n]])[0] for n in chosen], [together[n] for n in chosen])
    assert model.backend.device == "cuda"


def test_graphs_are_dropped_and_captured_again(model, generated, monkeypatch):
    before = model.predict(generated)
    monkeypatch.setattr(cuda, "_GRAPHS_KEPT", 2)
    fresh = Model.load(device="cuda")
    assert_alike(fresh.predict(generated * 3), before * 3)
    assert fresh.backend.device == "cuda"


def test_models_come_and_go_beside_one_that_keeps_capturing(model, generated, monkeypatch):
    monkeypatch.setattr(cuda, "_GRAPHS_KEPT", 1)
    wanted, rng = model.predict(generated), random.Random(0)
    with ThreadPoolExecutor(1) as loader:
        for folder in [STARTER, FORMAT_3, FORMAT_2, FORMAT_1] * 3:
            loading = loader.submit(lambda folder=folder: load_verified(folder, "cuda").backend.device)
            got, chosen = [], []
            while not loading.done():
                rows = rng.sample(range(len(generated)), rng.choice([1, 100, 200]))
                got += model.predict([generated[n] for n in rows])
                chosen += rows
            assert (loading.result(), model.backend.device) == ("cuda", "cuda")
            assert_alike(got, [wanted[n] for n in chosen])


def test_a_dropped_model_gives_its_memory_back(generated):
    reserved = []
    gc.disable()  # A worker seldom collects.
    try:
        for _ in range(6):
            Model.load(device="cuda").predict(generated)
            reserved.append(torch.cuda.memory_reserved())
    finally:
        gc.enable()
    assert reserved[-1] <= reserved[1]


@pytest.mark.parametrize("folder", [STARTER, FORMAT_3], ids=["starter", "format 3"])
def test_no_kernel_is_compiled_once_a_model_is_loaded(folder, generated, monkeypatch):
    from triton import knobs

    from models.backends.kernels import decoding, lstm, ngrams, screen, tagger

    for kernel in (decoding._tags, lstm._lstm, ngrams._ngrams, screen._screen, tagger._tagger):
        kernel.device_caches.clear()
    compiled = []
    monkeypatch.setattr(knobs.runtime, "jit_cache_hook", lambda **call: compiled.append(call["repr"]))
    model = load_verified(folder, "cuda")
    assert compiled
    compiled.clear()
    crowded = tuple(Item(str(n), "Onscreen_Book", f"volume {n} of a very long work") for n in range(50))
    for requests in (generated, generated[:1], [Query("a! " * 660)], [Query("the last one", crowded)]):
        model.predict(requests)
    assert compiled == []


def test_running_out_of_memory_moves_to_the_cpu_and_says_so(model, starter, generated, caplog):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        got = model.predict(generated * 2)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_alike(got, starter.predict(generated * 2))
    assert model.backend.device == "cpu"
    assert "the GPU failed" in caplog.text


def test_training_uses_the_card_and_is_seeded(generated, tmp_path, caplog):
    caplog.set_level("INFO")
    bundles = [train("card", generated, None, {}, Recipe(epochs=2), "cuda") for _ in range(2)]
    assert "on cuda" in caplog.text
    assert bundles[0] == bundles[1]
    bundles[0].save(tmp_path)
    predictions = Model.load(tmp_path, "cuda").predict(generated)
    assert sum(p.intent == e.intent for p, e in zip(predictions, generated, strict=True)) > 0.8 * len(
        generated
    )
