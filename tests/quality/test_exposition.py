from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from models.schema import Item
from models.tally import SEGMENTS
from stream.quality.drift import Detector
from stream.quality.exposition import MOST_MODELS, exposition
from stream.quality.sampling import Sampler
from stream.settings import Settings
from tests.support.events import T0
from tests.support.monitoring import add, label, sample


def values(text, name):
    families = text_string_to_metric_families(text.decode())
    return {s.labels[name] for family in families for s in family.samples if name in s.labels}


def test_no_series_comes_of_a_labellers_words_or_of_many_models(books):
    add(books, *(sample(f"u{n}", model=f"m-{n % 9}") for n in range(900)))
    add(books, *(label(f"u{n}", f"secret {n % 30}" if n % 2 else "Play") for n in range(900)))
    shown = exposition(books, None, {"Play"}, T0)
    assert values(shown, "label") == {"Play"}
    assert len(values(shown, "model")) == 1 + MOST_MODELS
    assert b'deixis_f1{average="micro",model="all",segment="all",task="intent"} 0.5\n' in shown


def test_no_series_comes_of_a_devices_words(books, starter, reference, traffic):
    requests = [
        replace(r, screen=(Item("i", f"secret {n}", "secret"),)) for n, r in enumerate(traffic[0][:300])
    ]
    sampler = Sampler(starter, dict.fromkeys(SEGMENTS), reference)
    sampler.sample(requests, starter.predict(requests), T0)
    add(books, sampler.take_tally(T0))
    shown = exposition(books, Detector(Settings().load_reference(starter.name)), (), T0)
    assert "(other)" in values(shown, "trait")
    assert b"secret" not in shown
