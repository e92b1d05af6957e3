"""The public sets, split for training and testing. Each function takes the folder that holds them."""

import gzip
import json
import random
import tarfile
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from models.examples import Example
from models.readers import read_examples
from models.starter.public import clinc150_split


class Split(NamedTuple):
    train: list[Example]
    dev: list[Example] | None  # None has training set some aside.
    test: list[Example]


def sgd_screens(data):
    train, dev = (read_examples(str(data / f"sgd-screens/{name}.jsonl.gz")) for name in ("train", "dev"))
    return Split(train, None, dev)


def sgd_held_out(data):
    """Tests on dev's services that train lacks. In training, each of their titles is replaced by another."""
    train, _, dev = sgd_screens(data)
    services = _services(data)
    trained = set(services["train"])
    test = [example for example, name in zip(dev, services["dev"], strict=True) if name not in trained]
    held_out = {item.name.casefold() for example in test if example.is_contextual for item in example.screen}
    held_out |= {e.text[slot.start : slot.end].casefold() for e in test for slot in _titles_said(e)}
    others = defaultdict(set)
    for item in (item for example in train for item in example.screen):
        others[item.type] |= {item.name} if item.name.casefold() not in held_out else set()
    pools = {item_type: sorted(names) for item_type, names in others.items()}
    rng, intents = random.Random(0), {example.intent for example in train}
    retitled = (_retitled(example, held_out, pools, rng) for example in train)
    return Split(list(filter(None, retitled)), None, [e for e in test if e.intent in intents])


def sgd_turns(data):
    train, dev = (read_examples(str(data / f"sgd-turns/{name}.jsonl.gz")) for name in ("train", "dev"))
    return Split(train, None, dev)


def sim(data):
    """Sim-M's own splits, each with part of Sim-R's dev."""
    train, test = (read_examples(str(data / f"sim-m/{name}.json.gz")) for name in ("train", "test"))
    restaurants = _by_dialogue(read_examples(str(data / "sim-r/dev.json.gz")))
    return Split(train + restaurants.train, None, test + restaurants.test)


def dstc2(data):
    return _by_dialogue(read_examples(str(data / "dstc2/examples.jsonl.gz")))


def snips(data):
    return Split(*(read_examples(str(data / "snips" / name)) for name in ("train", "dev", "test")))


def hwu64(data):
    train, test = (read_examples(str(data / f"hwu64/fold1-{name}.json.gz")) for name in ("train", "test"))
    return Split(train, None, test)


def clinc150(data):
    return Split(*(clinc150_split(data / "clinc150", name) for name in ("train", "val", "test")))


def _by_dialogue(examples):
    """A third of the dialogues to test on."""
    dialogues = list(dict.fromkeys(example.dialogue for example in examples))
    random.Random(0).shuffle(dialogues)
    held_out = set(dialogues[: len(dialogues) // 3])
    train, test = ([e for e in examples if (e.dialogue in held_out) == is_test] for is_test in (False, True))
    return Split(train, None, test)


def _titles_said(example):
    titles = ("Movie", "MovieScreening", "MusicWork", "Event", "Home", "Car", "Hotel", "LocalBusiness")
    return [slot for slot in example.slots if slot.label.removesuffix(".name") in titles]


def _retitled(example, held_out, pools, rng):
    """None if it says a held-out title that is not on its screen, or picks one by other words."""
    shown = {item.name.casefold(): item for item in example.screen}
    new = {name: rng.choice(pools[item.type]) for name, item in shown.items() if name in held_out}
    unsaid = {name for name in new if shown[name].id == example.referent}
    text, slots = example.text, list(example.slots)
    for slot in reversed(_titles_said(example)):
        if (said := text[slot.start : slot.end].casefold()) in held_out:
            if said not in new:
                return None
            unsaid.discard(said)
            text = text[: slot.start] + new[said] + text[slot.end :]
            shift = slot.start + len(new[said]) - slot.end
            slots = [
                replace(
                    s, start=s.start + shift * (s.start > slot.start), end=s.end + shift * (s.end >= slot.end)
                )
                for s in slots
            ]
    screen = tuple(replace(item, name=new.get(item.name.casefold(), item.name)) for item in example.screen)
    return None if unsaid else replace(example, text=text, slots=tuple(slots), screen=screen)


def _services(data):
    """Each example's service, from the turn of the published dialogue that its id names."""
    of_turn = {}
    with tarfile.open(data / "sgd/train-dev.tar.xz") as archive:
        for member in archive:
            split, _, name = member.name.rpartition("/")
            for dialogue in json.load(archive.extractfile(member)) if name.startswith("dialogues") else ():
                for n, turn in enumerate(dialogue["turns"]):
                    of_turn[split, f"{dialogue['dialogue_id']}:{n}"] = turn["frames"][0]["service"]
    services = {}
    for split in ("train", "dev"):
        with gzip.open(data / f"sgd-screens/{split}.jsonl.gz") as lines:
            services[split] = [of_turn[split, json.loads(line)["id"]] for line in lines]
    return services
