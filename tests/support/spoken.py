"""Generated requests whose meaning lies partly in the voice. No public set has such numbers."""

import random

from models.examples import Example

_THINGS = ["the order", "the table", "my ticket", "the taxi", "the delivery", "that refund", "the room"]
_STATES = ["is booked", "was cancelled", "is ready", "went through", "is paid for"]
_CHEERS = ["great", "wonderful", "thanks a lot", "well done", "just perfect", "brilliant"]


def spoken(count, seed):
    """A rise in pitch makes a remark a question, and anger makes praise a complaint. Both are noisy."""
    rng = random.Random(seed)

    def example():
        thing, is_marked = rng.choice(_THINGS), rng.random() < 0.5
        text, intent, number = rng.choice(
            [
                (f"{thing} {rng.choice(_STATES)}", "ask" if is_marked else "tell", "pitch_rise"),
                (rng.choice(_CHEERS), "complain" if is_marked else "praise", "anger"),
                (f"cancel {thing}", "cancel", None),
            ]
        )
        levels = {
            name: float(is_marked if name == number else rng.random() < 0.5)
            for name in ("pitch_rise", "anger")
        }
        speech = {name: rng.gauss(level, 0.3) for name, level in levels.items()}
        return Example(text, speech=speech | {"loudness_db": rng.gauss(60, 8)}, intent=intent, slots=())

    return [example() for _ in range(count)]
