"""Files that hold one JSON array: dialogues, in the format that their turns show."""

import re
from collections import Counter

from msgspec import Raw

from models.errors import UserError
from models.readers import sgd, sim
from models.readers.common import Located, Notes, decode_document, decoded
from models.readers.dialogue import Dialogue, Format, each_turn, to_examples


def holds_one(text: str) -> bool:
    return re.match(r"\s*\[", text) is not None


def parse(path: str, text: str, ids: Counter[str], notes: Notes) -> Located:
    """`ids` counts the dialogue ids met so far, in this file or its folder."""
    wrong = "is neither Rasa's JSON, JSON Lines, nor an array of Sim-M, Sim-R or Schema-Guided dialogues"
    items = decode_document(path, text.encode(), list[Raw], wrong)
    if not items:
        return
    keys = decode_document(path, bytes(items[0]), dict[str, Raw], wrong).keys()
    if "service_name" in keys:
        notes.add("schemas, skipped; the examples are in the dialogues_*.json beside them", path)
        return
    if not keys & {"dialogue_id", "turns"}:
        raise UserError(f"{path} {wrong}: its first item has no `turns`; JSON Lines has an example a line")
    dialogues = [decoded(f"{path}, dialogue number {n}", raw, Dialogue) for n, raw in enumerate(items, 1)]
    user_turns = _format(path, dialogues)
    for dialogue in dialogues:
        yield from to_examples(path, dialogue, user_turns, ids, notes)


def _format(path: str, dialogues: list[Dialogue]) -> Format:
    for dialogue in dialogues:
        where = f"{path}, dialogue {dialogue.dialogue_id}"
        for _, _, turn in each_turn(where, dialogue.turns, dict[str, Raw]):
            if turn.keys() & sim.KEYS:
                return sim.user_turns
            if turn.keys() & sgd.KEYS:
                return sgd.user_turns
    raise UserError(
        f"{path}: no turn has `user_utterance`, as in Sim-M and Sim-R, "
        "or `frames`, as in Schema-Guided Dialogue"
    )
