"""Generated variations of the examples' prompts, turns and speech, new each epoch."""

import random
from collections.abc import Sequence

from msgspec.structs import replace

from models import tokenizer
from models.bundle import Spec
from models.examples import Example
from models.schema import Prompt, Turn
from models.training.values import Values

_STANDS_ALONE = 3  # Words. A shorter request may be an answer to any prompt.


class Conversation:
    def __init__(
        self, examples: Sequence[Example], spec: Spec, unseen_words: Sequence[str], rng: random.Random
    ) -> None:
        """`unseen_words` are in the vocabulary but not in the examples, commonest first."""
        self._random, self._spec = rng, spec
        self._followers = [example for example in examples if example.prompt or example.earlier]
        self._answers = {example.text.casefold() for example in self._followers}
        words = unseen_words or sorted({word for e in examples for word in tokenizer.tokens(e.text)})
        self._values = Values(examples, words, rng)

    def varied(self, examples: list[Example]) -> list[Example]:
        if self._spec.alternatives:
            examples = [replace(e, alternatives=None) if self._chance(0.1) else e for e in examples]
        if self._spec.speech:
            examples = list(map(self._with_less_speech, examples))
        if self._spec.sentences:
            examples = [self._with_new_values(self._in_other_dialogue(example)) for example in examples]
        return examples

    def _with_less_speech(self, example: Example) -> Example:
        if not example.speech or self._chance(0.7):
            return example
        kept = {name: value for name, value in example.speech.items() if self._chance(0.5)}
        return replace(example, speech=kept if self._chance(0.5) else None)

    def _in_other_dialogue(self, example: Example) -> Example:
        """An opening request interrupts another dialogue. A later one loses some of its own."""
        if not example.prompt and not example.earlier:
            text = example.text.casefold()
            if len(text.split()) < _STANDS_ALONE or text in self._answers or self._chance(0.7):
                return example
            other = self._random.choice(self._followers)
            return replace(example, prompt=other.prompt if self._chance(0.8) else None, earlier=other.earlier)
        prompt, earlier = example.prompt, example.earlier or ()
        if self._chance(0.85):
            return example
        if self._chance(0.5):
            turns = tuple(Turn(turn.text, _without_acts(turn.prompt)) for turn in earlier)
            return replace(example, prompt=_without_acts(prompt), earlier=turns)
        kept = self._random.choice([0, self._random.randint(0, len(earlier))])
        return replace(
            example, prompt=prompt if self._chance(0.6) else None, earlier=earlier[len(earlier) - kept :]
        )

    def _with_new_values(self, example: Example) -> Example:
        """Not where a screen or an alternative would still have the old ones."""
        is_free = (
            example.dialogue is not None and example.slots and not (example.screen or example.alternatives)
        )
        return self._values.renamed(example) if is_free else example

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _without_acts(prompt: Prompt | None) -> Prompt | None:
    return prompt and Prompt(prompt.text)
