"""English numbers as they are spoken, without spaces or "and": 121 is "onehundredtwentyone"."""

from models.schema import MAX_ITEMS

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split(" ")
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_IRREGULAR = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
    "y": "ieth",
}
_LONGEST = 6  # Digits. More are read one by one.


def cardinal(n: int, space: str = "") -> str:
    if n < 20:
        return _SMALL[n]
    if n < 100:
        head, rest = TENS[n // 10 - 2], n % 10
    else:
        size, name = (100, "hundred") if n < 1000 else (1000, "thousand")
        head, rest = cardinal(n // size, space) + space + name, n % size
    return head + space + cardinal(rest, space) if rest else head


def ordinal(n: int, space: str = "") -> str:
    words = cardinal(n, space)
    ending = next((ending for ending in _IRREGULAR if words.endswith(ending)), "")
    return words.removesuffix(ending) + _IRREGULAR.get(ending, "th")


def readings(digits: str) -> list[str]:
    """The ways to say a run of digits, likeliest first."""
    one_by_one = "".join(_SMALL[int(digit)] if digit != "0" else "oh" for digit in digits)
    if digits == "00":  # As in 7:00.
        return ["", "oclock"]
    if digits == "000":  # As in 20,000.
        return ["thousand"]
    if len(digits) > _LONGEST or (digits.startswith("0") and len(digits) > 1):
        return [one_by_one, one_by_one.replace("ohoh", "doubleoh"), one_by_one.replace("oh", "")]
    n = int(digits)
    if len(digits) not in (3, 4):
        return [cardinal(n)]
    in_pairs = cardinal(n // 100) + (readings(digits[-2:])[0] or "hundred")
    is_year = 1100 <= n < 2000 or 2010 <= n < 2100
    return [in_pairs, cardinal(n), one_by_one] if is_year else [cardinal(n), in_pairs, one_by_one]


CARDINALS = {cardinal(n): n for n in range(MAX_ITEMS + 1)} | {"hundred": 100}
ORDINALS = {ordinal(n): n for n in range(1, MAX_ITEMS + 1)} | {"hundredth": 100}
