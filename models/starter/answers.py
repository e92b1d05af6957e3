"""Generated answers to the assistant's prompts, and requests that ignore them."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from models.examples import Example
from models.schema import OUT_OF_SCOPE, Prompt
from models.starter.generator import Generator
from models.starter.meanings import THING
from models.starter.screens import Type
from models.starter.wording import Piece, load, pieces, sentence

_CLOSERS = "please|please|thanks|thank you|i think|i guess|then"


class Answers:
    def __init__(
        self, generator: Generator, names: Mapping[str, Sequence[str]], words: Sequence[str]
    ) -> None:
        """`names` are the values of each slot that has no pattern for them. `words` are any at all."""
        self._generator, self._names = generator, names
        self._dice, self._screens = generator.dice, generator.screens
        self._patterns = load("prompts.toml")
        taught = set(re.findall(r"\w+", f"{self._patterns} {load('wordings.toml')['everyday']}"))
        self._stray_words = [word for word in words if word.isalpha() and word.casefold() not in taught]

    def example(self) -> Example:
        makers = [self._yes_or_no, self._value, self._choice, self._name, self._change_of_subject]
        return self._dice.choices([*makers, self._aside], [26, 33, 13, 8, 14, 6])[0]()

    def _yes_or_no(self) -> Example:
        intent = self._dice.choice(["ConfirmAction<Dialogue>", "DenyAction<Dialogue>"])
        patterns = self._patterns["yes_or_no"][intent]
        said = pieces(self._dice.pick(patterns["word" if self._dice.chance(0.25) else "phrase"]))
        return self._answer(self._question(), said, intent)

    def _value(self) -> Example:
        dice, kinds = self._dice, self._patterns["values"]
        entity = dice.choice([*kinds, "Quantity", "Time"])
        kind = kinds[entity]
        value = dice.pick(kind["values"]) if "values" in kind else dice.choice(self._names[kind["slot"]])
        question, frames = dice.pick(kind["prompts"]), kind["frames"]
        if "corrections" in kind and dice.chance(0.06):
            question, frames = (
                self._question(),
                f"(no|no|nope|no sorry|actually) (|,) {dice.pick(kind['corrections'])}",
            )
        return self._answer(question, self._framed(frames, (kind["slot"], value)), f"InformAction<{entity}>")

    def _choice(self) -> Example:
        """Words for an item, with or without a verb."""
        kind, chosen = self._generator.choice(self._patterns["which"]["frames"])
        is_typed = chosen.intent.endswith(f"<{kind.entity}>") and self._dice.chance(0.4)
        return replace(chosen, prompt=self._prompt(self._which(kind if is_typed else None)), contextual=True)

    def _name(self) -> Example:
        """One that is not showing. Its type is the prompt's, or else that of a famous title."""
        dice, kind = self._dice, self._dice.choice(self._screens.types)
        if is_typed := dice.chance(0.6):
            name, entity = self._screens.name(kind), kind.entity
        elif kind.verbs and kind.known:
            name, entity = dice.pick(kind.known), kind.entity
        else:
            name, entity = self._screens.title(), THING
        said = self._framed(self._patterns["which"]["frames"], (f"{entity}.name", self._screens.spoken(name)))
        return self._answer(self._which(kind if is_typed else None), said, f"ChooseAction<{entity}>")

    def _change_of_subject(self) -> Example:
        """Training puts long requests after other prompts by itself, but not such short ones as these."""
        dice = self._dice
        prompts = [dice.pick(kind["prompts"]) for kind in self._patterns["values"].values()]
        prompts += self._question(), self._which(None), self._which(dice.choice(self._screens.types))
        prompts += [dice.pick(self._patterns["around"]["remarks"])] * 2
        drawn = [self._generator.everyday() for _ in range(dice.choice([1, 4, 12]))]
        shortest = min(drawn, key=lambda example: len(example.text))
        return replace(shortest, prompt=self._prompt(dice.choice(prompts)), contextual=False)

    def _aside(self) -> Example:
        """Words that answer nothing, so that being short and unknown does not make them a yes."""
        dice, kinds = self._dice, self._patterns["values"].values()
        questions = [dice.pick(kind["prompts"]) for kind in kinds if "values" in kind]
        question = self._question() if dice.chance(0.7) else dice.choice(questions)
        text = dice.pick(self._patterns["around"]["asides"])
        if dice.chance(0.55):
            text = " ".join(dice.choices(self._stray_words, k=dice.choice([1, 1, 2])))
        return Example(text, prompt=self._prompt(question), intent=OUT_OF_SCOPE, slots=(), referent=None)

    def _question(self) -> str:
        patterns = self._patterns["yes_or_no"]
        return self._dice.pick(patterns["prompts"]).replace("@", self._dice.pick(patterns["deeds"]))

    def _which(self, kind: Type | None) -> str:
        patterns, pick = self._patterns["which"], self._dice.pick
        return pick(patterns["typed"]).replace("%", pick(kind.nouns)) if kind else pick(patterns["prompts"])

    def _framed(self, frames: str, value: Piece) -> list[Piece]:
        before, after = self._dice.pick(frames).split("@")
        return [*before.split(), value, *after.split()]

    def _answer(self, question: str, said: list[Piece], intent: str) -> Example:
        text, slots = sentence(self._generator.casual(said, _CLOSERS))
        return Example(text, prompt=self._prompt(question), intent=intent, slots=slots, referent=None)

    def _prompt(self, question: str) -> Prompt:
        dice, around = self._dice, self._patterns["around"]
        before = [dice.pick(around["before"]) for chance in (0.4, 0.1) if dice.chance(chance)]
        if dice.chance(0.15):  # So that words it was never taught do no harm.
            before.append(f"{self._screens.title()} {self._screens.title()}.")
        if dice.chance(0.15):
            question += f" {dice.pick('for|at|to|in|with|the|your')} ~"
        after = [dice.pick(around["after"])] if dice.chance(0.05) else []
        text = " ".join([*before, question + dice.pick("?|?|?|?|?|.|"), *after])
        return Prompt(re.sub("~", lambda _: self._screens.title(), text))
