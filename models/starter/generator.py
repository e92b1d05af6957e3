"""Generated requests, labelled as the starter model's labels require."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from models.examples import Example
from models.schema import OUT_OF_SCOPE
from models.starter import phrases
from models.starter.meanings import THING, Meaning, Meanings
from models.starter.screens import Screens, Type
from models.starter.wording import Dice, Piece, load, pieces, sentence

_PLAY, _CHOOSE, _DENY = "PlayAction", "ChooseAction", "DenyAction<Dialogue>"
_MEDIA_OF_VERB = {"watching": ("Movie", "Video"), "listening": ("Book", "MusicWork"), "reading": ("Book",)}


class Generator:
    def __init__(self, titles: Sequence[str], seed: int) -> None:
        self.dice = Dice(seed)
        self.screens = Screens(titles, self.dice)
        self._meanings = Meanings(self.screens, self.dice)
        self._wordings = load("wordings.toml")
        self._frames = self._wordings["frames"]

    def example(self) -> Example:
        """A request about an item."""
        return self._request(*self._meanings.draw())

    def choice(self, frames: str) -> tuple[Type, Example]:
        """An answer to "Which one?". Most are in one of these frames, which have no verb."""
        kind, meaning = self._meanings.draw()
        is_bare = bool(meaning.phrase) and not meaning.verbs and self.dice.chance(0.6)
        if meaning.phrase and meaning.phrase[0] == "number" and self.dice.chance(0.5):  # Just "two".
            meaning = meaning._replace(phrase=meaning.phrase[1:])
        return kind, self._request(kind, meaning, self.dice.pick(frames) if is_bare else None)

    def everyday(self) -> Example:
        patterns = self._wordings["everyday"]
        intent = OUT_OF_SCOPE if self.dice.chance(0.2) else self.dice.choice(list(patterns))
        pattern = patterns[intent]
        text, slots = sentence(self.casual(pieces(self.dice.pick(pattern)), "please|now|thanks|for me"))
        return self.distracted(Example(text, intent=intent, slots=slots), 0.4)

    def distracted(self, example: Example, chance: float) -> Example:
        """Sometimes under a screen whose titles happen to hold its words, as Up and It do "turn it up"."""
        dice, words = self.dice, example.text.split()
        if not dice.chance(chance) or example.intent.startswith(_PLAY):
            return example
        screen, _ = self.screens.screen(dice.choice(self.screens.types))
        for at in dice.sample(range(len(screen)), min(len(screen), dice.randint(1, 2))):
            word = dice.choice(words)
            is_whole = len(words) > 1 and dice.chance(0.6)
            screen[at] = replace(screen[at], name=word if is_whole else f"{word} {self.screens.title()}")
        return replace(example, screen=tuple(screen), referent=None, contextual=False)

    def casual(self, said: list[Piece], closers: str) -> list[Piece]:
        """With what people put before, within and after a request."""
        dice = self.dice
        if dice.chance(0.08):
            at = dice.randrange(len(said))
            said = [*said[:at], dice.pick(self._frames["fillers"]), *said[at:]]
        comma = "," if dice.chance(0.2) else ""
        opener = dice.pick(self._frames["openers"]) + comma if dice.chance(0.2) else ""
        return [opener, *said, f"{comma} {dice.pick(closers)}" if dice.chance(0.22) else ""]

    def _request(self, kind: Type, meaning: Meaning, answer: str | None = None) -> Example:
        dice, frames = self.dice, self._frames
        closers, others = frames["closers"], self._wordings["actions"].get(meaning.entity)
        if answer:
            verbs, frame, intent = "", answer, f"{_CHOOSE}<{meaning.entity}>"
        elif meaning.verbs or (kind.verbs and dice.chance(0.62)):
            verbs = meaning.verbs or (kind.verbs if dice.chance(0.4) else frames["play_verbs"])
            frame = dice.pick(frames["play"])
            fits = all(kind.entity in media for verb, media in _MEDIA_OF_VERB.items() if verb in frame)
            frame = frame if fits and ("$" in frame or not meaning.verbs) else "$ @"
            intent = f"{_CHOOSE if verbs.startswith('select') else _PLAY}<{meaning.entity}>"
            closers = frames["play_closers"] if dice.chance(0.2) else closers
        elif others and meaning.screen and meaning.item is not None and dice.chance(0.15):
            intent, pattern = dice.choice(others)
            verbs, frame = "", dice.pick(pattern)
        else:
            verbs, intent = frames["choose_verbs"], f"{_CHOOSE}<{meaning.entity}>"
            frame = "@" if meaning.can_be_bare and dice.chance(0.2) else dice.pick(frames["choose"])
            if meaning.contextual is False:  # "I want Dune" with no Dune showing could be anything.
                frame = dice.pick("(select|choose|pick|open) @")
        if meaning.phrase and verbs and dice.chance(0.03):
            text = (
                dice.pick(frames["refuse"])
                .replace("$", dice.pick(verbs))
                .replace("@", sentence(meaning.phrase)[0])
            )
            return Example(
                text, tuple(meaning.screen), intent=_DENY, slots=(), referent=None, contextual=False
            )
        if meaning.phrase and verbs and dice.chance(0.1):
            talk = f"{dice.pick('i|we|you|it is|there was')} {self.screens.title()}"
            frame = dice.pick(frames["chatty"]).replace("~", re.sub("[$@]", "", talk))
        before, after = frame.replace("$", dice.pick(verbs)).split("@")
        said = [*self._disfluent(before.split(), meaning), *after.split()]
        text, slots = sentence(map(self._misheard, self.casual(said, closers)))
        referent = meaning.screen[meaning.item].id if isinstance(meaning.item, int) else meaning.item
        return Example(
            text,
            tuple(meaning.screen),
            intent=intent,
            slots=slots,
            referent=referent,
            contextual=meaning.contextual,
        )

    def _disfluent(self, before: list[str], meaning: Meaning) -> list[Piece]:
        """The words up to the end of the phrase. A false start has no slots."""
        dice, phrase = self.dice, meaning.phrase
        if dice.chance(0.06):  # A stammer.
            begun = sentence(phrase)[0].split()[:1]
            return [*before, *dice.choice([before[-1:], before, ["the"], begun, begun]), *phrase]
        if not phrase or not meaning.screen or meaning.contextual is False or dice.chance(0.86):
            return [*before, *phrase]
        n = dice.randrange(len(meaning.screen))
        if n == meaning.item:
            return [*before, *phrase]
        named: list[Piece] = [self.screens.spoken(meaning.screen[n].name)]
        wrong, _ = sentence(
            named if dice.chance(0.4) else phrases.position(dice, n + 1, len(meaning.screen), THING, None)
        )
        correction = dice.pick("@|@|@|, @|, @ ,|... @|- @").replace(
            "@", dice.pick(self._frames["corrections"])
        )
        forms: list[list[Piece]] = [
            [*before, wrong, correction, *phrase],
            [*before, wrong.removesuffix(" one"), correction, *phrase],
            [*before, wrong, correction, *before[-1:], *phrase],
            [*before, *phrase, dice.pick("not|not|instead of|rather than|i don't want|and not"), wrong],
            [dice.pick(self._frames["set_aside"]), wrong, dice.pick("|,|and|just"), *before, *phrase],
        ]
        return dice.choices(forms, [5, 2, 2, 1.5, 2])[0]

    def _misheard(self, piece: Piece) -> Piece:
        slips = self._wordings["misheard"].get(piece if isinstance(piece, str) else piece[1])
        if not slips or not self.dice.chance(0.03):
            return piece
        return self.dice.pick(slips) if isinstance(piece, str) else (piece[0], self.dice.pick(slips))
