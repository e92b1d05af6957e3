"""The one tokenizer.

Tokens are found in the text as it was sent and normalised afterwards, so spans never shift.
No token holds white space: a text's tokens are those of its `str.split()` pieces, in order.
"""

import unicodedata

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
# Its searches keep the interpreter's lock: they are short, and winning it back is not.
_TOKEN = regex.compile(
    rf"""
      {_LETTER} [{_LETTER}\p{{M}}\u00ad\u200c\u200d]*                # a word or a number
    | (?<={_LETTER}) ['\u2019] (?i:s|m|t|d|re|ve|ll) (?!{_LETTER})   # the end of a contraction
    | \p{{Regional_Indicator}}{{2}}                                  # a flag
    | [^\s\p{{Cc}}\p{{Cf}}]                                          # any other character,
      (?: [\p{{M}}\p{{Emoji_Modifier}}] | \u200d\p{{So}} )*          # with what is joined to it
    """,
    regex.VERBOSE | regex.VERSION1,
)
_ACCENTS_AND_JOINERS = regex.compile(r"[\u0300-\u036f\u00ad\u200c\u200d\ufe0f]")

Span = tuple[int, int]


def spans(text: str) -> list[Span]:
    """Where each token starts and ends."""
    return [match.span() for match in _TOKEN.finditer(text, concurrent=False)]


def tokens(text: str) -> list[str]:
    """Each token without its case, accents or typographic variants."""
    return [normalise(token) for token in _TOKEN.findall(text, concurrent=False)]


def normalise(token: str) -> str:
    if token.isascii():
        return token.lower()
    plain = _ACCENTS_AND_JOINERS.sub("", unicodedata.normalize("NFKD", token))
    return plain.casefold().replace("\u2019", "'")


def is_word(token: str) -> bool:
    """False for punctuation, emoji and other symbols."""
    return any(map(str.isalnum, token))
