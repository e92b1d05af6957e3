"""Which variants suit the context that some examples have."""

from collections.abc import Sequence

from models import variants
from models.errors import UserError
from models.examples import Example
from models.variants import Variant


def variant_for(examples: Sequence[Example], name: str | None) -> Variant:
    """The named one if the examples can train it. With no name, the best."""
    has_screens = any(example.screen for example in examples)
    has_prompts = any(example.prompt for example in examples)
    best = Variant(
        variants.BEST_SCREEN if has_screens else None, variants.BEST_DIALOGUE if has_prompts else None
    )
    if name is None:
        return best
    variant = Variant.parse(name)
    if variant.screen and not has_screens:
        raise UserError(f"the {name} variant needs examples with a screen, and these have none: use {best}")
    has_turns = variant.dialogue in variants.OF_TURNS and any(example.earlier for example in examples)
    if variant.dialogue and not (has_prompts or has_turns):
        raise UserError(f"the {name} variant needs examples with a prompt, and these have none: use {best}")
    return variant


def variants_for(examples: Sequence[Example]) -> list[Variant]:
    """The baseline, each screen variant, and each dialogue variant beside the best of those."""
    best = variant_for(examples, None)
    return [
        Variant(),
        *(Variant(name) for name in variants.SCREEN if best.screen),
        *(Variant(best.screen, name) for name in variants.DIALOGUE if best.dialogue),
    ]
