"""Reads labelled examples."""

from models.errors import UserError
from models.examples import Example, read

__all__ = ["read_examples"]


def read_examples(*paths: str, to_learn: bool = False) -> list[Example]:
    examples = [example for path in paths for example in read(path, Example)]
    if not examples:
        raise UserError(f"there are no examples in {', '.join(paths)}")
    return examples
