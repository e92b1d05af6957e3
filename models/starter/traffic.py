"""Generated traffic for the starter model, as a recogniser might hear it. It needs no outside data."""

import re
from collections.abc import Collection
from typing import Literal, get_args

from msgspec.structs import replace

from models.drift_reference import Reference
from models.examples import Example
from models.model import Model
from models.starter.answers import Answers
from models.starter.generator import Generator
from models.starter.wording import Dice, load, options

Mishap = Literal["new topic", "vanished intent", "worse recogniser", "dead screen feed"]
MISHAPS: tuple[Mishap, ...] = get_args(Mishap)

_NEW_TOPIC = "SearchAction<ParcelDelivery>"
_ABOUT_PARCELS = """(where is|track|find|check on) my (parcel|package|delivery|order)|
(when will|has) (my|the) (parcel|package|courier) (arrive|come|get here)|is my (parcel|package) on its way"""
_VANISHING = "SearchAction<WeatherForecast>"
_FAVOURITES = (_VANISHING, "CreateAction<Timer>")
_NAMES = {"Place.name": ["Boston", "Leeds", "Denver", "Lisbon"], "Person.name": ["mom", "dad", "the office"]}
_STRAY_WORDS = "pebble lantern meadow thimble walnut cobweb".split()
_REFERENCE_SIZE = 30_000


class Traffic:
    def __init__(self, seed: int) -> None:
        known = [
            title for kind in load("catalogue.toml").values() for title in options(kind.get("known", ""))
        ]
        self._generator = Generator([title for title in known if title and "(" not in title], seed)
        self._answers, self._dice = Answers(self._generator, _NAMES, _STRAY_WORDS), Dice(seed)

    def example(self, mishaps: Collection[Mishap] = ()) -> Example:
        """A dead screen feed is for the caller to bring about."""
        if "new topic" in mishaps and self._dice.chance(0.08):
            said = Example(self._dice.pick(_ABOUT_PARCELS), intent=_NEW_TOPIC, slots=())
        else:
            makers = [self._generator.example, self._answers.example, self._everyday]
            said = self._dice.choices(makers, [25, 10, 65])[0]()
        if "vanished intent" in mishaps and said.intent == _VANISHING:
            return self.example(mishaps)
        return self._heard(said, 4.0 if "worse recogniser" in mishaps else 14.0)

    def _everyday(self) -> Example:
        """Most are made with no screen showing, and a few kinds are far commoner than the rest."""
        drawn = [self._generator.everyday() for _ in range(self._dice.choice([1, 1, 6]))]
        said = next((example for example in drawn if example.intent in _FAVOURITES), drawn[0])
        return said if self._dice.chance(0.3) else replace(said, screen=None)

    def _heard(self, said: Example, skill: float) -> Example:
        """The less sure it is, the more words it garbles. They keep their length, and so their slots."""
        dice, confidence = self._dice, self._dice.betavariate(skill, 1.2)

        def garbled(word: re.Match[str]) -> str:
            return (
                "".join(dice.sample(word[0], len(word[0])))
                if dice.chance(0.7 * (1 - confidence))
                else word[0]
            )

        return replace(said, text=re.sub("[a-z]{3,}", garbled, said.text), confidence=round(confidence, 2))


def reference(model: Model) -> Reference:
    traffic = Traffic(seed=1000)
    return Reference.of_examples(model, (traffic.example() for _ in range(_REFERENCE_SIZE)))
