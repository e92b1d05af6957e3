"""Events as producers send them. Times are milliseconds after a fixed moment."""

from models.schema import Item

T0 = 1_798_761_600_000
FILMS = [
    {"id": "m1", "type": "Onscreen_Movie", "name": "Harry Potter"},
    {"id": "m2", "type": "Onscreen_Movie", "name": "Interstellar"},
]
BOOKS = [
    {"id": "b1", "type": "Onscreen_Book", "name": "Jane Eyre"},
    {"id": "b2", "type": "Onscreen_Book", "name": "Harry Potter"},
]


def screen(screen_id, at, items=FILMS, device="d1"):
    return {"device_id": device, "timestamp": T0 + at, "screen_id": screen_id, "items": items}


def utterance(utterance_id, at, text="play the second one", device="d1", **more):
    return {"utterance_id": utterance_id, "device_id": device, "timestamp": T0 + at, "text": text, **more}


def prompt(at, text="Which one?", device="d1", **more):
    return {"device_id": device, "timestamp": T0 + at, "text": text, **more}


def topic_of(event, topics):
    return (
        topics.screens
        if "items" in event
        else topics.utterances
        if "utterance_id" in event
        else topics.prompts
    )


def as_items(items):
    return tuple(Item(**item) for item in items)


def interleaved(devices, rounds, gap=1000):
    """Each device shows a screen and is spoken to, again and again. The answer to `u-x` is `s-x`."""
    screens, utterances = [], []
    for turn in range(rounds):
        for number in range(devices):
            device, at = f"d{number}", turn * gap
            screens.append(screen(f"s-{device}-{turn}", at, device=device))
            utterances.append(utterance(f"u-{device}-{turn}", at + gap // 2, device=device))
    return screens, utterances


def right_contexts(utterances):
    return {u["utterance_id"]: ("joined", "s" + u["utterance_id"][1:]) for u in utterances}
