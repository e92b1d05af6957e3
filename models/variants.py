"""The variants' names. One encoder of the screen and one of the dialogue can be joined with `+`."""

from typing import NamedTuple, Self

from models.errors import UserError

BASELINE = "baseline"
SCREEN = ("reranker", "keys", "keys-values", "cnn", "match")
OF_PROMPT = ("prompt-concat", "prompt-gru")
OF_TURNS = ("memory", "time-decay", "dialogue-encoder", "pooled-turns")
DIALOGUE = (*OF_PROMPT, *OF_TURNS)
WITH_ACTS = ("dialogue-encoder", "pooled-turns")
BEST_SCREEN, BEST_DIALOGUE = "match", "pooled-turns"


class Variant(NamedTuple):
    screen: str | None = None
    dialogue: str | None = None

    @classmethod
    def parse(cls, name: str) -> Self:
        parts = [part for part in name.split("+") if part != BASELINE]
        screens, dialogues = ([part for part in parts if part in kind] for kind in (SCREEN, DIALOGUE))
        if len(screens) + len(dialogues) < len(parts) or max(len(screens), len(dialogues)) > 1:
            raise UserError(
                f"there is no variant {name!r}: use {BASELINE}, one for the screen ({', '.join(SCREEN)}), "
                f"one for the dialogue ({', '.join(DIALOGUE)}), or one of each, as in cnn+memory"
            )
        return cls(next(iter(screens), None), next(iter(dialogues), None))

    def __str__(self) -> str:
        return "+".join(filter(None, self)) or BASELINE
