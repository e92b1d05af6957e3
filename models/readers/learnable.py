"""What training can learn, checked while each example's place is still known."""

from bisect import bisect_left, bisect_right

from models import tokenizer
from models.errors import UserError
from models.examples import Example, LabelledSpan
from models.readers.common import Located, Notes


def learnable(examples: Located, notes: Notes) -> Located:
    for place, example in examples:
        referent = example.referent
        if isinstance(referent, str) and all(item.id != referent for item in example.screen or ()):
            raise UserError(f"{place}: the referent {referent!r} is not the id of an item on its screen")
        if example.slots:
            _check_slots(place, example, notes)
        if tokenizer.is_word(example.text):
            yield place, example
        else:
            notes.add("examples with no word, not trained on", place)


def _check_slots(place: str, example: Example, notes: Notes) -> None:
    """A slot is learned as the tokens that it touches, and a token has one tag."""

    def show(slot: LabelledSpan) -> str:
        return f"{slot.label} {slot.start}..{slot.end} ({example.text[slot.start : slot.end]!r})"

    tokens = tokenizer.spans(example.text)
    starts, ends = [start for start, _ in tokens], [end for _, end in tokens]
    owners: dict[int, LabelledSpan] = {}
    for slot in example.slots or ():
        first, last = bisect_right(ends, slot.start), bisect_left(starts, slot.end) - 1
        if first > last:
            raise UserError(f"{place}: slot {show(slot)} touches no token; correct its start and end")
        for edge in (first, last):  # Slots never overlap, so only their edges can meet.
            if (other := owners.setdefault(edge, slot)) is not slot:
                word = example.text[starts[edge] : ends[edge]]
                raise UserError(
                    f"{place}: slots {show(other)} and {show(slot)} share the token {word!r}; "
                    "put a space between them, or label it once"
                )
        if starts[first] < slot.start or ends[last] > slot.end:
            notes.add("slots that start or end inside a word, learned with the whole word", place)
        elif starts[first] > slot.start or ends[last] < slot.end:
            notes.add("slots that start or end with white space, learned without it", place)
