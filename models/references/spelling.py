"""One spelling, and one rough sound, for the many ways that a recogniser writes a word."""

import re
from itertools import islice

from models import tokenizer
from models.references import numbers

_SHORT_FORMS = {
    long: short
    for entry in (
        "dr:doctor,drive st:saint,street mr:mister mrs:missus,misses ms:miss jr:junior sr:senior "
        "prof:professor sgt:sergeant capt:captain lt:lieutenant vs:versus vol:volume pt:part ep:episode "
        "ch:chapter ft:featuring,feat,fort,feet,foot mt:mount ave:avenue rd:road blvd:boulevard "
        "hwy:highway sq:square ctr:center,centre co:company corp:corporation inc:incorporated "
        "bros:brothers dept:department univ:university intl:international natl:national apt:apartment "
        "apts:apartments appt:appointment mtg:meeting bday:birthday xmas:christmas ok:okay tv:television "
        "bbq:barbecue,barbeque lil:little thru:through oz:ounce,ounces lb:pound,pounds,lbs pk:pack "
        "ct:count qt:quart,quarts gal:gallon,gallons gb:gigabyte,gigabytes,gig tb:terabyte,terabytes "
        "ml:milliliter,millilitre kg:kilo,kilogram min:minute,minutes,mins hr:hour,hours,hrs"
    ).split(" ")
    for short, longs in [entry.split(":")]
    for long in longs.split(",")
}
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx".split(" ")
# Each token's readings, likeliest first. People add and drop "the", "and" and "um", so those are silent.
_READINGS = {
    **{numeral: [numbers.cardinal(n), numeral] for n, numeral in enumerate(_ROMAN, start=1)},
    **{letter: [letter, numbers.cardinal(_ROMAN.index(letter) + 1)] for letter in "ivx"},
    **{long: [short, long] for long, short in _SHORT_FORMS.items()},
    **{word: [""] for word in ("the", "and", "uh", "um", "uhm", "erm")},
    "n": ["n", ""],
    "no": ["no", "number"],
    "w": ["w", "with"],
    "in": ["in", "inch"],
    "#": ["number", ""],
    "+": ["", "plus"],
    "@": ["at"],
    "%": ["percent"],
    ".": ["", "point", "dot"],
}
_MOST_VARIED = 8
_PARTS = re.compile(r"([0-9]{1,3})(?:st|nd|rd|th)$|([0-9]+)|([^0-9'\s]+)")
_SAID_AS = {"one": "won", "two": "too", "eye": "i", "u": "you", "r": "are", "c": "see", "b": "be"}
_SOUND_RULES = [
    (re.compile(pattern), sound)
    for pattern, sound in [
        (r"^[kgp](?=n)|^p(?=s)|^w(?=r)|(?<=m)b$|(?<=[aeiou])gh|(?<=[aeiouwr])h(?![aeiouy])|(?<=[wr])h", ""),
        (r"(?<=[aeiouy][^aeiouy])e(?=s?$)|(?<=[aeiouy][^aeiouyl]{2})e$", ""),  # A silent e.
        (r"(?<=[^aeiouyl])le(?=s?$)", "el"),
        ("ph", "f"),
        ("x", "ks"),
        (r"ch(?=[lr])|ck|qu(?=e?$)", "k"),
        (r"t?ch|sc?h|(?<=.)[ts]i(?=[ao]n)", "x"),
        (r"c(?=[eiy])|z", "s"),
        ("qu", "kw"),
        ("[cq]", "k"),
        (r"d?g(?=[eiy])|j", "g"),
        (r"(?:[aeiouy]|(?<=[aeo])w)+", "a"),
        (r"(.)\1+", r"\1"),
    ]
]


def readings(token: str) -> list[str]:
    """The ways to say a normalised token, likeliest first. Punctuation is silent: its reading is empty."""
    if token in _READINGS:
        return _READINGS[token]
    if token.isalpha() or not tokenizer.is_word(token):
        return [token if token.isalpha() else ""]
    parts = [
        [numbers.ordinal(int(rank))] if rank else numbers.readings(digits) if digits else [letters]
        for rank, digits, letters in _PARTS.findall(token)
    ]
    return combinations(parts)


def spell(token: str) -> str:
    """The likeliest reading, by which a request's tokens are compared."""
    return readings(token)[0]


def combinations(parts: list[list[str]]) -> list[str]:
    """The likeliest reading of them all, then those that differ from it in one part, or in every one."""
    usual = [part[0] for part in parts]
    if sum(map(len, parts)) == len(parts):
        return ["".join(usual)]
    varied = (
        [*usual[:index], other, *usual[index + 1 :]] for index, part in enumerate(parts) for other in part[1:]
    )
    some = [usual, *islice(varied, _MOST_VARIED), [part[:2][-1] for part in parts]]
    return list(dict.fromkeys(map("".join, some)))


def sound(spelling: str) -> str:
    """The same for most homophones. Every run of vowels is "a"."""
    heard = _SAID_AS.get(spelling, spelling)
    for pattern, replacement in _SOUND_RULES:
        heard = pattern.sub(replacement, heard)
    return heard
