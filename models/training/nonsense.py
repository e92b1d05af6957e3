"""Generated words that mean nothing, so that any model learns what not to be sure of, and what to ignore."""

import math
import random
import string
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from models import tokenizer
from models.examples import Example
from models.references.names import FUNCTION_WORDS
from models.schema import OUT_OF_SCOPE

_MOST = 0.15  # Up to this share, nonsense is as common as the average intent,
_USUALLY_ENOUGH = 500  # or there is this much of it.
_SPREAD = 0.6  # A word is neutral if the entropy of its intents is this share of that of all intents.
_SMALL_WORDS = sorted(FUNCTION_WORDS | {"how", "who", "why", "when", "where", "about", "some"})


class Nonsense:
    def __init__(self, examples: Sequence[Example], unseen_words: Sequence[str], rng: random.Random) -> None:
        """`unseen_words` are in the vocabulary but not in the examples, commonest first."""
        self._random, self._unseen = rng, unseen_words
        self._sentences = [tokenizer.tokens(example.text) for example in examples]
        intents_of: dict[str, Counter[str]] = defaultdict(Counter)
        for example, sentence in zip(examples, self._sentences, strict=True):
            for word in sentence:
                intents_of[word][example.intent] += 1
        intents = Counter(example.intent for example in examples)
        least = _SPREAD * _entropy(intents)
        self._neutral = {word for word, seen in intents_of.items() if _entropy(seen) > least}
        self._share = min(1 / len(intents), _MOST)

    def requests(self, real: int, least_share: float) -> list[Example]:
        """To go with `real` examples: sentences with every telling word replaced, and unrelated words."""
        count = math.ceil(max(least_share * real, min(self._share * real, _USUALLY_ENOUGH)))
        return [Example(self._text(), intent=OUT_OF_SCOPE) for _ in range(count)]

    def padded(self, example: Example) -> Example:
        """With words before or after it that change nothing, like "I was wondering if" to a small model."""
        extra = self._words(self._random.randint(1, 4))
        slots = example.slots or ()
        if self._random.random() < 0.4 and all(slot.end < len(example.text) for slot in slots):
            return replace(example, text=f"{example.text} {extra}")
        if any(slot.start == 0 for slot in slots):
            return example
        shift = len(extra) + 1
        moved = tuple(replace(slot, start=slot.start + shift, end=slot.end + shift) for slot in slots)
        return replace(example, text=f"{extra} {example.text}", slots=example.slots and moved)

    def _text(self) -> str:
        sentence = self._random.choice(self._sentences)[:12]
        if self._random.random() < 0.06:
            few = self._random.sample(_SMALL_WORDS, self._random.randint(1, 4))
            return " ".join(self._random.choices(few, k=self._random.randint(3, 5)))
        if self._random.random() < 0.5 or self._neutral.issuperset(sentence):
            return f"{self._words(self._random.randint(0, 5))} {self._word()}"
        return " ".join(word if word in self._neutral else self._word() for word in sentence)

    def _words(self, count: int) -> str:
        draw = self._random
        return " ".join(
            draw.choice(_SMALL_WORDS) if draw.random() < 0.4 else self._word() for _ in range(count)
        )

    def _word(self) -> str:
        if self._unseen and self._random.random() < 0.8:
            rank = int(len(self._unseen) * self._random.random() ** 4)  # Mostly common ones.
            return self._unseen[rank]
        return "".join(self._random.choices(string.ascii_lowercase, k=self._random.randint(4, 8)))


def _entropy(counts: Counter[str]) -> float:
    total = counts.total()
    return -sum(n / total * math.log(n / total) for n in counts.values())
