"""Every mention in a request. Where two overlap the longer wins, so a title can look like a position."""

from collections.abc import Sequence
from operator import attrgetter

from models import tokenizer
from models.memo import Memo, weakly
from models.references import names, positions, spelling
from models.references.mentions import NAMING, Kind, Mention
from models.references.positions import Nouns
from models.schema import Item

# These bound the work for a request that is long, or that shares a word with very many aliases.
SEARCHED_TOKENS, SEARCHED_TITLES = 128, 600
_FOCUSED = attrgetter("focused")

Titles = Sequence[tuple[int, str]]  # Names and aliases, each with its item's index.


def titles_of(screen: Sequence[Item]) -> Titles:
    aliases = [(n, alias) for n, item in enumerate(screen) for alias in item.aliases or ()]
    return [*enumerate(item.name for item in screen), *aliases]


def _spellings(piece: str) -> str:
    return "".join(f"{spelling.spell(token)} " for token in tokenizer.tokens(piece))


class Finder:
    def __init__(self, nouns: Nouns) -> None:
        self._nouns = nouns
        self._roles = Memo(weakly(self._roles_in), 50_000, 32).__getitem__
        self._spellings = Memo(_spellings, 50_000, 32).__getitem__

    def __call__(self, text: str, screen: Sequence[Item]) -> list[Mention]:
        """In the order that they were said."""
        return self.search(text, "".join(map(self._roles, text.split())), screen, titles_of(screen))

    def search(self, text: str, roles: str, screen: Sequence[Item], titles: Titles) -> list[Mention]:
        """The same, given its tokens' roles and the titles that are worth looking for."""
        roles = roles[:SEARCHED_TOKENS]
        found: list[Mention] = []
        if (phrases := positions.phrases[roles]) or titles:
            words = "".join(map(self._spellings, text.split())).split(" ")[: len(roles)]
            for phrase in phrases:
                if mention := positions.resolve(phrase, roles, words, screen, self._nouns):
                    found.append(mention)
            if titles and (named := _named(titles, roles, words)):
                found = _without_overlaps(found + named, words)
            if found:
                self._refine(found, roles, words, screen)
        if not found and 0 < len(roles) < SEARCHED_TOKENS and any(map(_FOCUSED, screen)):
            return [Mention(0, 0, Kind.FOCUS, tuple([n for n, item in enumerate(screen) if item.focused]))]
        return found

    def _roles_in(self, piece: str) -> str:
        tokens = tokenizer.tokens(piece)
        return "".join(positions.role(token, spelling.spell(token), self._nouns) for token in tokens)

    def _refine(self, found: list[Mention], roles: str, words: list[str], screen: Sequence[Item]) -> None:
        """What the words around each mention add to it."""
        for at, (first, _, kind, items) in enumerate(found):
            if len(items) > 1 and kind in NAMING:
                before = found[at - 1] if at else None
                if before and before.kind is Kind.ORDINAL and before.last == first - 1:  # "the second rocky"
                    said = slice(before.first, first)
                    items = positions.ranked("".join(words[said]), roles[said], items, screen)
                    found[at - 1] = before._replace(items=items)
                else:  # "the dune book"
                    types = {item_type for word in words for item_type in self._nouns.get(word, ())}
                    items = tuple(index for index in items if screen[index].type in types) or items
                found[at] = found[at]._replace(items=items)
            if len(items) == 1 and (step := positions.step(roles[:first])):  # "the one after dune"
                found[at] = found[at]._replace(items=positions.nth(items[0] + 1 + step, range(len(screen))))


def _named(titles: Titles, roles: str, words: list[str]) -> list[Mention]:
    """For each run of tokens, the items whose names it fits best."""
    sounds = list(map(names.sounds.__getitem__, words))
    texts = "".join(words), names.merged(sounds)
    if not (titles := [title for title in titles[:SEARCHED_TITLES] if names.may_match(title[1], *texts)]):
        return []
    spelled, heard = names.EndToEnd(words), names.EndToEnd(sounds, merge=True)
    after_the = [False, *(role == positions.THE for role in roles)]
    best: dict[names.Span, tuple[tuple[int, int], Kind, set[int]]] = {}
    for index, name in titles:
        for span, kind, letters in names.matches(name, spelled, heard, after_the):
            # Whole names tie, as do parts of which as much was said.
            fit = (-kind, 0) if kind < Kind.MOST_OF_NAME else (-Kind.MOST_OF_NAME, letters)
            if span not in best or fit > best[span][0]:
                best[span] = fit, kind, {index}
            elif fit == best[span][0]:
                best[span][2].add(index)
    return [Mention(*span, kind, tuple(sorted(items))) for span, (_, kind, items) in best.items()]


def _without_overlaps(found: list[Mention], words: list[str]) -> list[Mention]:
    def precedence(mention: Mention) -> tuple[int, bool, Kind, int]:
        letters = sum(map(len, words[mention.first : mention.last + 1]))
        return -letters, not mention.items, mention.kind, mention.first

    kept: list[Mention] = []
    for mention in sorted(found, key=precedence):
        if all(mention.last < other.first or other.last < mention.first for other in kept):
            kept.append(mention)
    return sorted(kept)
