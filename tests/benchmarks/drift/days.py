"""Days of traffic drawn from real utterances. The rhythm, the recogniser and the mishaps are generated.

The nth commonest intent has 1/n of the commonest one's traffic. Each has a peak hour, at which it is up to
seven times as common as twelve hours later, and a level for the day that strays by about a tenth. Evenings
are five times as busy as nights, and noisier; the noise too strays from day to day.
"""

import random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from models import tally
from models.examples import Query

MINUTES = 1440
A_DAY = 30_000
MISHAPS = ("new topic", "vanished intent", "worse recogniser", "dead screen feed", "wrong screens")
_NEW_TOPIC_SHARE, _NEW_TOPIC_INTENTS = 0.05, 3
_VANISHING_RANK = 10
_NOISY_SHARE, _WORSE_BY = 0.1, 0.2  # Of utterances. In a noisy one about a sixth of the words are misheard.
_SKILLS = (14.0, 1.2), (5.0, 1.5)  # The recogniser's confidence has these beta distributions.
_OWN, _NO, _WRONG = range(3)  # Screens.


class Stretch(NamedTuple):
    minutes: np.ndarray  # Each request's, since the first midnight, in order.
    kinds: np.ndarray  # Its place in `World.requests`.

    def each_minute(self):
        minutes, starts = np.unique(self.minutes, return_index=True)
        return zip(minutes.tolist(), np.split(self.kinds, starts[1:]), strict=True)


class World:
    """Every utterance as heard well and badly, with its own screen, none and another's; and the answers."""

    def __init__(self, population, seed):
        self.model, dice, draw = population.model, random.Random(seed), np.random.default_rng(seed)
        groups = [*population.known.values(), *population.novel.values()]
        said = [example for group in groups for example in group]
        self._sizes = np.array([len(group) for group in groups])
        self._starts, self._known = self._sizes.cumsum() - self._sizes, len(population.known)
        self._levels = 1 / (1 + draw.permutation(self._known))
        self._peaks, self._swings = draw.random(self._known), draw.random(self._known)
        screens = [example.screen for example in said if example.screen]
        words = [word for example in said for word in example.text.split()]
        self.requests = [
            replace(heard, screen=example.screen and screen)
            for example in said
            for heard in [_heard(example.text, skill, words, dice) for skill in _SKILLS]
            for screen in (example.screen, None, dice.choice(screens))
        ]
        self.answers = self.model.predict(self.requests)
        self.without_context = tally.without_context(self.model, self.requests)

    def stretch(self, minutes, seed, mishap=None):
        """`seed` is a pair. Its first number settles each day's levels."""
        draw, parts = np.random.default_rng(seed), []
        topic = self._known + draw.choice(len(self._sizes) - self._known, _NEW_TOPIC_INTENTS, replace=False)
        for minute in minutes:
            time, day = minute / MINUTES, np.random.default_rng([seed[0], minute // MINUTES])
            evening = np.cos(2 * np.pi * (time - 19 / 24))
            shares = self._levels * day.lognormal(0, 0.1, self._known)
            shares *= np.exp(self._swings * np.cos(2 * np.pi * (time - self._peaks)))
            if mishap == "vanished intent":
                shares[np.argsort(-self._levels)[_VANISHING_RANK - 1]] = 0
            count = draw.poisson(A_DAY / MINUTES * (1 + 2 / 3 * evening))
            intents = draw.choice(self._known, count, p=shares / shares.sum())
            if mishap == "new topic":
                intents = np.where(draw.random(count) < _NEW_TOPIC_SHARE, draw.choice(topic, count), intents)
            said = self._starts[intents] + draw.integers(self._sizes[intents])
            noisy = _NOISY_SHARE * (1 + evening / 2) * day.lognormal(0, 0.1)
            noisy += _WORSE_BY * (mishap == "worse recogniser")
            screen = {"dead screen feed": _NO, "wrong screens": _WRONG}.get(mishap, _OWN)
            parts.append(6 * said + 3 * (draw.random(count) < noisy) + screen)
        return Stretch(np.repeat(minutes, list(map(len, parts))), np.concatenate(parts))


def _heard(text, skill, words, dice):
    confidence = dice.betavariate(*skill)
    heard = [dice.choice(words) if dice.random() < 0.7 * (1 - confidence) else word for word in text.split()]
    return Query(" ".join(heard), confidence=round(confidence, 2))
