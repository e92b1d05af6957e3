"""Python's collector, set for batches: they make many short-lived objects and hardly any cycles."""

import gc


def collect_seldom() -> None:
    """For once the model is loaded."""
    gc.freeze()
    gc.set_threshold(50_000)
